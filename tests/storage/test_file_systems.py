"""Saving where the system is not Linux's local disk: Windows and network mounts, played by mocks."""

import errno
import os
from pathlib import Path

import pytest

import pycito
from pycito.storage.folder import Folder
from tests.fitting import quick


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP])
def test_a_mount_that_refuses_chmod(rows, tmp_path, path, monkeypatch, code):
    def refuse(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "chmod", refuse)
    model = quick("y ~ a", rows, checkpoint=tmp_path / "run")
    model.save(path)
    for source in (path, tmp_path / "run"):
        assert pycito.load(source).predict(rows).equals(model.predict(rows))


def test_a_file_is_not_written_in_a_private_folder(rows, path, monkeypatch):
    """On Windows, the mode 0o700 gives a folder rights of its own, which its files keep when they move."""
    model, modes, mkdir = quick("y ~ a", rows), [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda folder, mode=0o777: (modes.append(mode), mkdir(folder, mode)))
    model.save(path)
    assert modes == [0o777]
    assert list(path.parent.iterdir()) == [path]
    path.with_name("plain").touch()
    assert path.stat().st_mode == path.with_name("plain").stat().st_mode


def test_a_snapshot_that_is_open_elsewhere_goes_once_it_is_closed(rows, tmp_path, monkeypatch):
    held, left, unlink = {"epoch-000001.checkpoint"}, {}, Path.unlink

    def unless_open(file, **keywords):
        if file.name in held:
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        unlink(file, **keywords)

    def close_in_epoch_4(state):
        left[state.epoch] = [file.stem for file in Folder(tmp_path).snapshots()]
        if state.epoch == 4:
            held.clear()

    monkeypatch.setattr(Path, "unlink", unless_open)
    checkpoint = pycito.config_checkpoint(tmp_path, every=1, keep=1)
    quick("y ~ a", rows, checkpoint=checkpoint, callbacks=close_in_epoch_4)
    assert (left[4], left[5]) == (["epoch-000001", "epoch-000003"], ["epoch-000004"])


def test_a_model_file_that_is_open_elsewhere(rows, path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError(errno.EACCES, "Access is denied")

    model = quick("y ~ a", rows)
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(pycito.CitoError, match=r"Access is denied.*Close any program"):
        model.save(path)
    assert not any(path.parent.iterdir())

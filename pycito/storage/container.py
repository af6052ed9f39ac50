"""One file: arrays and a JSON document in safetensors, with a version and a checksum."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from pycito.errors import CitoError, StorageError

VERSION = 2
PARTIAL = ".pycito-partial-"  # leads the name of the folder in which a file is written
_FORMAT, _DOCUMENT = "pycito", "document"


class Contents(NamedTuple):
    """A JSON document and the arrays that it refers to."""

    document: Any
    arrays: dict[str, np.ndarray]
    version: int = VERSION


class NewerFileError(StorageError):
    """A file is whole, but from a later release."""


def check_version(what: str, version: int) -> None:
    if version > VERSION:
        raise NewerFileError(
            f"{what} has the format version {version}, and this pycito reads up to {VERSION}. "
            "Upgrade with: pip install --upgrade pycito"
        )
    if version < 1:
        raise ValueError(f"there is no version {version}")


def write_file(path: Path, contents: Contents) -> None:
    """`path` has its old bytes or all of the new ones, whenever the process or the machine stops."""
    text = json.dumps(contents.document, allow_nan=False, separators=(",", ":"))
    # In an array, as safetensors limits its metadata to 100 MB, which row labels can exceed.
    arrays = contents.arrays | {_DOCUMENT: np.frombuffer(text.encode(), np.uint8)}
    version = str(contents.version)
    metadata = {"format": _FORMAT, "version": version, "sha256": _checksum(version, arrays)}
    with as_write_failure(path, " No earlier file was changed."), _partial_folder(path.parent) as folder:
        partial = folder / "file"
        partial.touch()
        mode = (path if path.exists() else partial).stat().st_mode  # safetensors ignores the umask
        save_file(arrays, partial, metadata)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(OSError):  # a mount that refuses this sets the permissions itself
            partial.chmod(mode)
        partial.replace(path)


@contextmanager
def _partial_folder(parent: Path) -> Iterator[Path]:
    """Not from tempfile: on Windows its folders are the owner's alone, and so is a file moved out of one."""
    folder = parent / f"{PARTIAL}{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def as_write_failure(path: Path, outcome: str = "") -> Iterator[None]:
    """What the system refuses becomes an error with the cause, the `outcome` and the fix."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        if isinstance(error, PermissionError):  # on Windows, also for a file that is open elsewhere
            fix = "Close any program that has it open, or choose a folder that you may write to"
        elif isinstance(error, FileNotFoundError):
            fix = "Create its folder again, or choose another"
        else:
            fix = "Free some disk space, or choose another folder"
        cause = getattr(error, "strerror", None) or error
        raise StorageError(f"{str(path)!r} could not be written: {cause}.{outcome} {fix}.") from error


def read_file(path: Path) -> Contents:
    if not os.path.isfile(path):
        raise StorageError(f"There is no file {str(path)!r}.")
    with as_damage(path):
        try:
            path.open("rb").close()  # safetensors calls every failure to open "not found"
        except OSError as error:
            raise StorageError(f"{str(path)!r} cannot be read: {error.strerror}.") from error
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = _version(path, metadata)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _checksum(metadata["version"], arrays) != metadata["sha256"]:
            raise ValueError("its checksum does not match")
        return Contents(json.loads(arrays.pop(_DOCUMENT).tobytes()), arrays, version)


@contextmanager
def as_damage(path: Path) -> Iterator[None]:
    """Whatever goes wrong with a file's contents is the file's fault."""
    try:
        yield
    except CitoError:
        raise
    except Exception as error:
        raise StorageError(
            f"{str(path)!r} was cut short or altered, or it is no pycito file "
            f"({type(error).__name__}: {str(error)[:300]}). Copy it again, or save the model again."
        ) from error


def _version(path: Path, metadata: Mapping[str, str]) -> int:
    if metadata.get("format") != _FORMAT:
        raise StorageError(f"{str(path)!r} is a safetensors file, but not one that pycito wrote.")
    version = int(metadata["version"])
    check_version(repr(str(path)), version)
    return version


def _checksum(version: str, arrays: Mapping[str, np.ndarray]) -> str:
    hashed = hashlib.sha256(version.encode())
    for name, array in sorted(arrays.items()):
        hashed.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        hashed.update(array.reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()

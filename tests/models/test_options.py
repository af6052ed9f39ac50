"""An option is declared once, and all else follows from that."""

import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pycito

LAST_FLAG = "    drop_last: bool = option("
NEW_OPTION = '    clip: float | None = option(2.5, optional(check_number, 0), "The largest gradient norm.")\n'
USES = """
import inspect, os, pickle, pytest, pycito
from pycito.sklearn import DNNRegressor

assert os.path.samefile(pycito.__path__[0], "pycito")
for function in (pycito.dnn, pycito.cnn, pycito.mmn):
    assert inspect.signature(function).parameters["clip"].default == 2.5
    assert "clip\\n    The largest gradient norm." in inspect.getdoc(function)
X, y, quick = [[1.0], [2.0], [4.0]], [1.0, 2.0, 3.0], {"epochs": 1, "verbose": False}
with pytest.raises(pycito.CitoError, match="clip must be at least 0"):
    pycito.dnn(X=X, Y=y, clip=-1)
with pytest.raises(pycito.CitoError, match="Did you mean 'clip'"):
    pycito.dnn(X=X, Y=y, clipp=1)
model = pycito.dnn(X=X, Y=y, clip=1, **quick)
assert model.settings["clip"] == pickle.loads(pickle.dumps(model))._fit.options.steps.clip == 1
assert model.continue_training(1, clip=3)._fit.options.steps.clip == 3
assert "``clip``" in model.continue_training.__doc__
assert DNNRegressor().get_params()["clip"] == 2.5
assert DNNRegressor(clip=4, **quick).fit(X, y).model_.settings["clip"] == 4
"""


def test_one_more_line_in_one_file_makes_a_training_option(tmp_path):
    shutil.copytree(Path(pycito.__file__).parent, tmp_path / "pycito")
    file = tmp_path / "pycito" / "fitting" / "options.py"
    file.write_text(file.read_text("utf-8").replace(LAST_FLAG, NEW_OPTION + LAST_FLAG), "utf-8")
    done = subprocess.run([sys.executable, "-c", USES], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("function", [pycito.dnn, pycito.cnn, pycito.mmn, pycito.config_tuning])
def test_help_describes_every_argument_once(function):
    section = inspect.getdoc(function).split("----------\n")[1].split("\n\n")[0]
    described = ", ".join(line for line in section.splitlines() if not line.startswith(" ")).split(", ")
    assert sorted(described) == sorted(inspect.signature(function).parameters)


def test_tuning_options_may_come_by_position():
    assert vars(pycito.config_tuning(3, 4)) == vars(pycito.config_tuning(CV=3, steps=4))

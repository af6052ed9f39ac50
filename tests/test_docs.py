"""The code in the README and the docs runs, and the site builds. .ci/vignettes runs the notebooks."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pycito

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(block, names)
    assert len(names) > 1


def test_the_first_example_runs_as_a_script_and_loads_plotting_only_on_use():
    script = "import sys, runpy, pycito; assert not {'plotly', 'statsmodels'} & set(sys.modules)"
    script += "; runpy.run_path(sys.argv[1])"
    command = [sys.executable, "-c", script, str(ROOT / "vignettes" / "first_model.py")]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, errors="replace").stdout
    assert "smoker[Yes]" in printed
    assert "upper" in printed


@pytest.mark.parametrize("notebook", sorted(ROOT.glob("vignettes/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_listed_and_stored_without_outputs(notebook):
    assert f"`{notebook.stem}`" in (ROOT / "docs" / "vignettes.md").read_text("utf-8")
    assert not any(cell.get("outputs") for cell in json.loads(notebook.read_text("utf-8"))["cells"])


def test_the_reference_has_every_public_name():
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference*.md"))
    assert set(pycito.__all__) <= set(re.findall(r"pycito\.(\w+)", pages))


def test_the_site_builds_and_shows_every_argument_and_method(tmp_path):
    pytest.importorskip("mkdocstrings")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", str(tmp_path)]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    assert built.returncode == 0, built.stderr

    def page(name):
        return (tmp_path / name / "index.html").read_text("utf-8")

    assert "<table>" in page("")  # the README's list of pages
    for function in (pycito.dnn, pycito.cnn, pycito.mmn):
        section = page("reference").split(f'id="pycito.{function.__name__}"')[1].split("<h3")[0]
        described = ", ".join(re.findall(r"<b><code>(.*?)</code></b>", section)).split(", ")
        assert set(inspect.signature(function).parameters) == set(described)
    members = {name for name in dir(pycito.CitoDNN) if not name.startswith("_")}
    assert members == set(re.findall(r'id="pycito\.CitoDNN\.(\w+)"', page("reference-models")))

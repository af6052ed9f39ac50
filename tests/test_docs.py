"""The code in the README, the docs and the vignettes runs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page):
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

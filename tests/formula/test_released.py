"""Models that 0.2.0 saved keep the meaning that their formulas had then.

With that release on the path, `python tests/formula/test_released.py` writes the files.
"""

from pathlib import Path

import numpy as np
import plotly.data
import pytest
import statsmodels.formula.api as smf

import pycito

FOLDER = Path(__file__).parent / "released"
TIPS = plotly.data.tips()[["tip", "total_bill", "size", "day"]]
# The formula as it was given, and what it meant.
FORMULAS = {
    "no_intercept": ("tip ~ 0 + total_bill + size", "tip ~ total_bill + size"),
    "dot_and_offset": ("tip ~ . + offset(log(size))", "tip ~ total_bill + size + day"),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_released_file_predicts_and_trains_as_it_did(name):
    offset = np.log(TIPS["size"]) * ("offset" in name)
    expected = smf.glm(FORMULAS[name][1], TIPS, offset=offset).fit().mu
    model = pycito.load(FOLDER / f"{name}.pycito", data=TIPS)
    for each in (model, model.continue_training(5)):
        np.testing.assert_allclose(each.predict(TIPS, type="response")["tip"], expected, rtol=1e-5)


if __name__ == "__main__":
    for name, (formula, _) in FORMULAS.items():
        pycito.dnn(formula, TIPS, hidden=None, seed=1, verbose=False).save(FOLDER / f"{name}.pycito")

"""A blocked bootstrap with rows that need no advice: they just work."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from tests.advice.following import INPUTS, TABLE, fit, fit_mmn, gaps, is_usable
from tests.vision.examples import rows_of

BLOCKED = {"bootstrap": 4, "bootstrap_blocking_variable": "site"}


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("ale", {}),
        ("ale", {"variable": "a:b"}),
        ("pdp", {}),
        ("conditional_effects", {}),
        *[("importance", {"method": method}) for method in ("ale", "ce", "permutation", "conditional")],
    ],
)
@pytest.mark.parametrize(("site", "hidden"), [(3, 4), (np.nan, None)])
def test_rows_of_one_block_are_explained_like_rows_without_blocks(method, arguments, site, hidden):
    explain, rows = getattr(fit(hidden=hidden, **BLOCKED), method), TABLE[:20].assign(site=site)
    result = explain(data=rows, **arguments)
    assert is_usable(result)
    assert_frame_equal(result.to_frame(), explain(data=rows.drop(columns="site"), **arguments).to_frame())


def test_rows_of_one_block_are_scored():
    model, rows = fit(**BLOCKED), TABLE[TABLE["site"] == 3]
    assert model.score(rows)["loss"] == pytest.approx(((model.predict(rows)["y"] - rows["y"]) ** 2).mean())


def test_an_mmn_ranks_its_inputs_on_rows_of_one_block():
    rows = rows_of(INPUTS, np.flatnonzero(TABLE["site"] == 3))
    assert fit_mmn(**BLOCKED).input_importance(rows).to_frame()["se"].notna().all()


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("lost", ["y", "site", "images"])
@pytest.mark.parametrize("arguments", [{}, {"validation": 0.3, "optimizer": "auto"}])
def test_an_mmn_imputes_in_a_blocked_bootstrap_that_also_drops_rows(lost, arguments):
    data = INPUTS | {"table": gaps("a").drop(columns="y").astype({"site": float})}
    data |= {name: data[name].copy() for name in ("y", "images")}
    if lost == "site":
        data["table"].loc[[1, 20], "site"] = np.nan
    else:
        data[lost][[1, 20]] = np.nan
    model = fit_mmn(dataList=data, na_action="impute", **BLOCKED | arguments)
    assert len(model.predict().dropna()) == len(TABLE) - 2
    assert is_usable(model.input_importance(data, n_permute=2))
    assert is_usable(model.importance(n_permute=2))
    assert is_usable(model.continue_training(1, data))

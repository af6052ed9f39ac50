"""Advice on formulas and on the columns of a table."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pycito import objectives
from tests.advice.following import TABLE, N, X, Y, case, fit, fit_xy, follow, gaps, table

IDS = [f"plot{k}x" for k in range(N)]
DAYS = pd.date_range("2021-03-01", periods=N)
VECTORS = pd.DataFrame(np.eye(3), list("uvw"))
MIXED = objectives({"y": "mse", "label": "cross-entropy"})


def written(says, wrong, *right, **arguments):
    return case(says, fit, {"formula": wrong} | arguments, *({"formula": each} for each in right))


def column(says, values, *fixes, name="z"):
    """A column that a dot brings in. A fix is a formula, or a function of the column."""
    data = TABLE[["y", "a"]].assign(**{name: values})
    changes = [
        {"formula": fix} if isinstance(fix, str) else {"data": data.assign(**{name: fix(data[name])})}
        for fix in fixes
    ]
    return case(says, fit, {"formula": "y ~ .", "data": data}, *changes)


def category(values):
    return values.astype("category")


SYNTAX = [
    written('such as "y ~ x + z"', "y + a", "y ~ a"),
    written("cbind(a, b)", "y ~ b ~ a", "cbind(y, b) ~ a"),
    written("Write it left of the ~", "~ a", "y ~ a"),
    written("Write a < x & x < b", "y ~ I(0 < a < 1)", "y ~ I(0 < a & a < 1)", "y ~ 0 < a & a < 1"),
    written("Name the column alone", "y ~ table$a", "y ~ a"),
    written("written %%", "y ~ I(k % 2)", "y ~ I(k %% 2)"),
    written("Compare with ==", "y ~ g = 'u'", "y ~ g == 'u'"),
    written("`backticks`", "y ~ a b", "y ~ `a b`", data=table(**{"a b": X["a"]})),
    written("as in I(2 * x)", "y ~ 2 * a", "y ~ I(2 * a)"),
    written("write I(a^2)", "y ~ a^2", "y ~ I(a^2)"),
    written("as in (a + b)^2", "y ~ (a + b)^0.5", "y ~ (a + b)^2"),
    written("offset(-x)", "y ~ b - offset(a)", "y ~ b + offset(-a)"),
    written("offset(log(effort))", "y ~ a + offset(m, k)", "y ~ a + offset(log(m))"),
    written("Add it with +", "y ~ a:offset(m)", "y ~ a + offset(m)"),
    written("Add it with +", "y ~ a:e(g)", "y ~ a + e(g)"),
    written("Name each of them", "y ~ log(.)", "y ~ log(b)"),
    written("Put arithmetic in I()", "y - a + label ~ b", "cbind(y = I(y - a), label) ~ b", loss=MIXED),
    written("e(factor(site))", "y ~ a + (1 | site)", "y ~ a + e(factor(site))"),
    written("e(factor(g)) + e(factor(site))", "y ~ (1 | g/site)", "y ~ e(factor(g)) + e(factor(site))"),
    written("write I(hit | k)", "y ~ (hit | k)", "y ~ I(hit | k)"),
    written("x > 0 | z > 0", "y ~ a | b", "y ~ a + b", "y ~ a > 0 | b > 50"),
    written('C(g, Treatment("level"))', "y ~ C(g, Sum)", "y ~ C(g)", 'y ~ C(g, Treatment("v"))'),
    written("Keep one e()", "y ~ e(g) + e(g, dim=2)", "y ~ e(g, dim=2)"),
    written("relevel(factor(x), ref = ...)", "y ~ relevel(k, 2)", "y ~ relevel(factor(k), ref = 2)"),
    written("test a set with %in%", "y ~ I(k == c(1, 2))", "y ~ I(k %in% c(1, 2))"),
    written("Use == or %in%", "y ~ I(factor(g) > 'u')", "y ~ I(factor(g) %in% c('v', 'w'))"),
    written("log1p(x)", "y ~ log(k)", "y ~ log1p(k)"),
    written("log1p(x)", "log(k) ~ a", "log1p(k) ~ a"),
    written(
        'like "2021-03-31"', "y ~ I(d > as.Date('x'))", "y ~ I(d > as.Date('2021-03-31'))", data=table(d=DAYS)
    ),
    written(
        "f(x, mean(x))",
        "y ~ f(a)",
        "y ~ f(a, mean(a))",
        context={"f": lambda x, m=None: x - (x.mean() if m is None else m)},
    ),
    written("Call it: f(x)", "y ~ I(a + f)", "y ~ I(a + f(b))", context={"f": np.sqrt}),
    case("context={'f'", fit, {"formula": "y ~ f(b)"}, {"context": {"f": np.sqrt}}),
    case('context={"w"', fit, {"formula": "y ~ e(g, weights = w)"}, {"context": {"w": VECTORS}}),
    case(
        "pass an array in the order of the levels",
        fit,
        {"formula": "y ~ e(g, weights = w)", "context": {"w": VECTORS.reset_index(drop=True)}},
        {"context": {"w": VECTORS}},
        {"context": {"w": VECTORS.to_numpy()}},
    ),
    case(
        "Write e(factor(site)) or give the column the category dtype",
        fit,
        {"formula": "y ~ e(site)"},
        {"formula": "y ~ e(factor(site))"},
        {"data": table(site=category(TABLE["site"]))},
    ),
    case("dnn(X=X, Y=y)", fit, {"formula": X, "data": Y}, fit_xy),
]

AS_FACTOR = category, "y ~ . - z + factor(z)"
COLUMNS = [
    column("pd.to_datetime", DAYS.astype(str), pd.to_datetime, *AS_FACTOR),
    column("pd.to_numeric", [f"{k} kg" for k in range(N)], lambda z: pd.to_numeric(z.str[:-3]), *AS_FACTOR),
    column("pd.to_timedelta", [f"1:{k:02}:00" for k in range(N)], pd.to_timedelta, *AS_FACTOR),
    column("embed it with e(z)", IDS, "y ~ . - z", "y ~ . - z + e(z)", "y ~ . + e(z)", *AS_FACTOR),
    column(
        "name it in the formula", pd.Categorical(IDS), "y ~ . - id", "y ~ . + e(id)", "y ~ . + id", name="id"
    ),
    column("looks like an ID or a row number", range(N), "y ~ . - id", "y ~ . + id", name="id"),
    column("(. - `Unnamed: 0`)", range(N), "y ~ . - `Unnamed: 0`", name="Unnamed: 0"),
    column("(. - y.1)", Y, "y ~ . - y.1", name="y.1"),
    column(".replace(' ', None)", np.resize(["u", "v", " "], N), *AS_FACTOR),
    column(".str.strip().str.lower()", np.resize(["u", "U ", "v"], N), lambda z: z.str.strip().str.lower()),
    column(".replace('u.', 'u')", np.resize(["u", "u.", "v"], N), lambda z: z.replace("u.", "u")),
    column("Leave it out of the formula", "u", "y ~ . - z"),
    column("only missing values", np.nan, "y ~ . - z"),
    column("or leave it out", [[1, 2]] * N, "y ~ . - z"),
    case(
        "data.iloc[:-1]",
        fit,
        {"formula": "k ~ m", "data": pd.concat([TABLE[["k", "m"]], TABLE[["k", "m"]].sum().to_frame().T])},
        {"data": TABLE},
    ),
    case(".reset_index()", fit, {"data": TABLE.set_index("g")}, {"data": TABLE.set_index("g").reset_index()}),
    case(".toarray()", fit_xy, {"X": sparse.csr_array(X)}, {"X": sparse.csr_array(X).toarray()}),
    case("Y.loc[X.index]", fit_xy, {"Y": Y[::-1]}, {"Y": Y[::-1].loc[X.index]}, {"Y": Y[::-1].to_numpy()}),
    case(
        "Put them in the same order",
        fit_xy,
        {"X": X.set_axis(TABLE["k"]), "Y": Y.set_axis(TABLE["k"])[::-1]},
        {"X": X.to_numpy()},
    ),
    case("or rename it", fit_xy, {"X": X.assign(id=range(N))}, {"X": X.assign(time=range(N))}),
    case(
        "give it another name",
        fit_xy,
        {"X": X.assign(id=pd.Categorical(IDS))},
        {"X": X.assign(plot=pd.Categorical(IDS))},
    ),
    case(
        "replace the values with NaN",
        fit,
        {"data": gaps("a").fillna(np.inf), "na_action": "impute"},
        {"data": gaps("a")},
    ),
]

TWICE = pd.concat([TABLE, X["a"]], axis=1)
TABLES = [
    case("Give each its own name", fit, {"data": TWICE}, {"data": TWICE.set_axis([*TABLE, "c"], axis=1)}),
    case(
        "each would become a class",
        fit,
        {"data": table(y=IDS), "loss": "cross-entropy"},
        {"formula": "factor(y) ~ a"},
        {"data": table(y=pd.Categorical(IDS))},
    ),
    case(
        "Combine several in the data first",
        fit,
        {"formula": "y ~ e(g:label)", "data": table(z=TABLE["g"] + TABLE["label"])},
        {"formula": "y ~ e(z)"},
    ),
    case(
        "to impute from. Leave it out",
        fit,
        {"data": gaps("a", N - 2), "validation": [N - 2, N - 1], "na_action": "impute"},
        {"formula": "y ~ b"},
    ),
    column(
        "Convert it to one type",
        [DAYS[0], DAYS[1].tz_localize("UTC")] * (N // 2),
        lambda z: pd.to_datetime(z, utc=True),
    ),
    written("Use a column of the data", "y ~ a + I(2)", "y ~ a + I(b)"),
    written(
        "Lower the degree",
        "y ~ poly(a, b, k, m, site, degree = 20, raw = TRUE)",
        "y ~ poly(a, b, degree = 2, raw = TRUE)",
    ),
]


@pytest.mark.parametrize(("says", "mistaken", "fixes"), SYNTAX + COLUMNS + TABLES)
def test_the_advice_works(says, mistaken, fixes):
    follow(says, mistaken, fixes)

"""Do intervals cover and tests hold their level? Default fits of data with known effects.

python benchmarks/calibration.py --datasets 200 --jobs 2
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from effect_settings import SETTINGS, correlated, independent
from joblib import Memory, Parallel, delayed, parallel_config
from timing import print_table

from pycito import dnn

TREATMENTS = {
    "correlated-binomial": "x1",
    "little-overlap": "g[b]",
    "curved-confounding": "t",
    "variable-of-site": "w",
    "confounder-with-gaps": "t",
}
CURVES = {  # of x1, in 500 rows of five normal predictors
    "line": lambda x: x,
    "wave": lambda x: np.sin(2 * x),
    "step": lambda x: np.tanh(5 * x),
    "narrow bump": lambda x: 1.5 * np.exp(-8 * x**2),
}
PUBLISHED = {0.9: "0.995 and 0.004", 0.99: "0.873 and 0.128"}  # by Pichler and Hartig


def draw(name, seed):
    return SETTINGS[name].draw(np.random.default_rng([list(SETTINGS).index(name), seed]))


def fit(name, seed, bootstrap):
    setting, data = SETTINGS[name], draw(name, seed)
    formula = setting.formula or "y ~ " + " + ".join(setting.variables(data))
    return dnn(
        formula, data, loss=setting.loss, bootstrap=bootstrap, seed=seed, verbose=False, **setting.options
    )


def glm(name, seed):
    """As a careful user would fit it: on complete rows, with clusters and the interaction asked for."""
    setting, data = SETTINGS[name], draw(name, seed).dropna()
    formula = "y ~ " + " + ".join([*setting.variables(data), *[f"t:{setting.by}"] * bool(setting.by)])
    blocks = "site" if "site" in data else None
    return dnn(
        formula, data, loss=setting.loss, hidden=None, bootstrap_blocking_variable=blocks, verbose=False
    )


def effects(model, setting):
    found = (
        model.comparisons("t", by=setting.by, pairwise=True) if setting.by else model.conditional_effects()
    )
    return found.to_frame().groupby("variable").last()


def doubleml(name, seed):
    """Its partially linear model with forests, for one effect."""
    from doubleml import DoubleMLData, DoubleMLPLR
    from sklearn.ensemble import RandomForestRegressor

    data = draw(name, seed).dropna().drop(columns="site", errors="ignore")
    data = pd.get_dummies(data, drop_first=True, dtype=float).rename(columns={"g_b": "g[b]"})
    forest = RandomForestRegressor(min_samples_leaf=5, random_state=seed)
    found = DoubleMLPLR(DoubleMLData(data, "y", TREATMENTS[name]), forest, forest).fit().summary
    return found.set_axis(["estimate", "se", "t", "p_value", "lower", "upper"], axis=1)


def one_dataset(name, seed, arguments):
    warnings.simplefilter("ignore")
    setting, cached = SETTINGS[name], Memory(arguments.cache, verbose=0).cache
    model = cached(fit)(name, seed, arguments.bootstrap)
    found = {"pycito": effects(model, setting), "glm": effects(cached(glm)(name, seed), setting)}
    if name in TREATMENTS and seed < arguments.doubleml:
        found["doubleml"] = cached(doubleml)(name, seed)
    return pd.concat(found, names=["method", "variable"])


def judge(name, arguments):
    setting, truth = SETTINGS[name], SETTINGS[name].truth()
    found = pd.concat(
        Parallel()(delayed(one_dataset)(name, seed, arguments) for seed in range(arguments.datasets))
    )
    true = found.index.get_level_values("variable").map(truth).to_numpy()
    found = found.assign(covers=(found.lower <= true) & (true <= found.upper), error=found.estimate - true)
    each = found[~np.isnan(true)].groupby(["method", "variable"])
    covers, bias, spread = each.covers.mean(), each.error.mean(), each.error.std()
    nulls = truth.index[truth.abs() < 1e-9]
    peer = "-"
    if "doubleml" in covers:
        peer = f"{covers['doubleml'].item():.0%}, {(bias / spread)['doubleml'].abs().item():.1f}"
    return (
        name,
        setting.rows,
        f"{covers['pycito'].mean():.1%}",
        f"{covers['pycito'].min():.1%}",
        f"{(bias / spread)['pycito'].abs().max():.2f}",
        f"{(each.se.mean() / spread)['pycito'].max():.2f}",
        f"{1 - covers['pycito'][nulls].mean():.1%}" if len(nulls) else "-",
        f"{(spread['pycito'] / spread['glm']).max():.2f}" if setting.is_glm else "-",
        f"{covers['glm'].min():.0%}, {(bias / spread)['glm'].abs().max():.1f}",
        peer,
    )


def one_curve(name, seed, arguments):
    def mean(x):
        return CURVES[name](x.x1) + 0.5 * x.x3

    rng = np.random.default_rng(seed)
    x, new = independent(rng, 500), independent(rng, 200)
    model = dnn(
        "y ~ .", x.assign(y=rng.normal(mean(x))), bootstrap=arguments.bootstrap, seed=seed, verbose=False
    )
    found = []
    for curve in (model.pdp("x1").to_frame(), model.ale("x1").to_frame()):
        covers = CURVES[name](curve.x.astype(float)).between(curve.lower, curve.upper)
        found += [covers.mean(), covers.iloc[curve.x.abs().argmin()]]
    means, rows = model.predict_interval(new), model.predict_interval(new, "prediction", 0.9)
    observed = pd.Series(rng.normal(mean(new)))
    return (
        *found,
        mean(new).between(means.lower, means.upper).mean(),
        observed.between(rows.lower, rows.upper).mean(),
    )


def one_published(correlation, seed):
    rng = np.random.default_rng(seed)
    x = correlated(rng, 1000, correlation)
    model = dnn("y ~ .", x.assign(y=rng.normal(x.x1 + x.x5, 0.3)), seed=seed, verbose=False)
    return model.conditional_effects().to_frame().estimate[:2].to_numpy()


def print_effects(arguments):
    columns = ["Coverage", "Lowest", "Bias / spread", "SE / spread", "False effects", "Spread / GLM's"]
    print_table(
        ["Setting", "Rows", *columns, "GLM", "DoubleML"],
        (judge(name, arguments) for name in arguments.settings),
    )


def print_curves(arguments):
    def row(name):
        found = Parallel()(delayed(one_curve)(name, seed, arguments) for seed in range(arguments.datasets))
        return name, *(f"{share:.1%}" for share in np.mean(found, 0))

    print_table(
        ["Curve", "PDP", "PDP at 0", "ALE", "ALE at 0", "Mean responses", "New rows, at 90%"],
        map(row, CURVES),
    )


def print_published(arguments):
    def row(correlation):
        found = Parallel()(delayed(one_published)(correlation, seed) for seed in range(arguments.datasets))
        means, errors = np.mean(found, 0), np.std(found, 0, ddof=1) / np.sqrt(len(found))
        return correlation, *map("{:.3f} ± {:.3f}".format, means, errors), PUBLISHED[correlation]

    print_table(["Correlation", "x1 (truth 1)", "x2 (truth 0)", "Published network"], map(row, PUBLISHED))


if __name__ == "__main__":
    tables = {"effects": print_effects, "curves": print_curves, "published": print_published}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--datasets", type=int, default=200, help="per setting")
    parser.add_argument("--doubleml", type=int, default=50, help="how many of them DoubleML gets")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--bootstrap", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="processes, with one thread each")
    parser.add_argument("--cache", help="a folder that keeps the fits for the next run")
    arguments = parser.parse_args()
    with parallel_config("loky", n_jobs=arguments.jobs, inner_max_num_threads=1):
        for name in arguments.tables:
            tables[name](arguments)

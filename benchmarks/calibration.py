"""Do intervals cover and tests hold their level? Simulated data, default settings and bootstrap=30.

python benchmarks/calibration.py --datasets 200 --jobs 2
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed, parallel_config
from scipy import special

from pycito import dnn

BOOTSTRAP, NEW_ROWS, POPULATION = 30, 1000, 1_000_000
UNRELATED, WEAK = "x2", "x3"
CLUSTER_SIZE = 10
PUBLISHED = {"pichler-hartig-0.9": (0.9, 0.995, 0.004), "pichler-hartig-0.99": (0.99, 0.873, 0.128)}


def independent(rng, n):
    return pd.DataFrame(rng.standard_normal((n, 5)), columns=[f"x{k}" for k in range(1, 6)])


def correlated(rng, n, r=0.9):
    x = independent(rng, n)
    return x.assign(x2=r * x.x1 + np.sqrt(1 - r**2) * x.x2)


def dependent(rng, n):
    """x2 is uncorrelated with x1, yet mostly a function of it."""
    x = independent(rng, n)
    return x.assign(x2=x.x1**2 + 0.5 * x.x2)


def bounded(rng, n):
    return pd.DataFrame(rng.uniform(-3, 3, (n, 5)), columns=[f"x{k}" for k in range(1, 6)])


def skewed(rng, n):
    return np.exp(independent(rng, n))


def with_factor(rng, n):
    return independent(rng, n).assign(f=pd.Categorical.from_codes(rng.integers(3, size=n), list("abc")))


def with_unrelated_factor(rng, n):
    x = independent(rng, n)
    return x.assign(x2=pd.cut(x.x1 + 0.5 * x.x2, [-np.inf, -0.5, 0.5, np.inf], labels=list("abc")))


def clustered(rng, n):
    """Half of each predictor's variance is shared within a cluster."""
    cluster = np.arange(n) // CLUSTER_SIZE
    shared = independent(rng, cluster[-1] + 1).to_numpy()[cluster]
    return ((independent(rng, n) + shared) / np.sqrt(2)).assign(cluster=cluster)


def linear(x):
    return x.x1 + 0.5 * x.x3


def normal(rng, mean):
    return rng.normal(mean)


def clustered_normal(rng, mean):
    cluster = np.arange(len(mean)) // CLUSTER_SIZE
    return rng.normal(mean + rng.normal(0, 0.7, cluster[-1] + 1)[cluster], 0.7)


@dataclass(frozen=True)
class Setting:
    rows: int
    predictors: Callable = independent
    mean: Callable = linear
    noise: Callable = normal
    loss: str | None = None

    def draw(self, rng, n):
        x = self.predictors(rng, n)
        return x.assign(y=self.noise(rng, self.mean(x)))


SETTINGS = {
    "linear-100": Setting(100),
    "linear-200": Setting(200),
    "correlated": Setting(200, correlated),
    "nonlinear": Setting(300, mean=lambda x: np.sin(2 * x.x1) + x.x1 * x.x4 + 0.5 * x.x3 + 0.5 * x.x5**2),
    "factor": Setting(200, with_factor, lambda x: linear(x) + np.array([0, 1, -0.5])[x.f.cat.codes]),
    "binomial": Setting(
        300, independent, lambda x: special.expit(linear(x)), lambda rng, p: rng.binomial(1, p), "binomial"
    ),
    "poisson": Setting(
        200, independent, lambda x: np.exp(0.5 + linear(x) / 2), lambda rng, m: rng.poisson(m), "poisson"
    ),
    "clustered": Setting(300, clustered, noise=clustered_normal),
    "dependent": Setting(200, dependent, lambda x: linear(x) + 0.5 * x.x1**2),
    "unrelated-factor": Setting(200, with_unrelated_factor),
    "bounded": Setting(500, bounded, lambda x: np.sin(x.x1) + 0.5 * x.x3 + np.sin(2 * x.x4)),
    "skewed": Setting(200, skewed),
}


def true_effects(name):
    """Averages over a large population."""
    setting = SETTINGS[name]
    x = setting.predictors(np.random.default_rng(0), POPULATION)
    truth = {}
    for column in x.columns.drop("cluster", errors="ignore"):
        if x[column].dtype == "category":
            levels = x[column].cat.categories
            at = {
                level: setting.mean(x.assign(**{column: pd.Categorical([level] * len(x), levels)})).mean()
                for level in levels
            }
            truth |= {f"{column}[{level}]": at[level] - at[levels[0]] for level in levels[1:]}
        else:
            low, high = (setting.mean(x.assign(**{column: x[column] + h})).mean() for h in (-1e-4, 1e-4))
            truth[column] = (high - low) / 2e-4
    return pd.Series(truth)


def fit(data, seed, loss=None, bootstrap=BOOTSTRAP):
    formula = "y ~ " + " + ".join(data.columns.drop(["y", "cluster"], errors="ignore"))
    blocks = "cluster" if "cluster" in data else None
    return dnn(
        formula,
        data,
        loss=loss,
        bootstrap=bootstrap,
        bootstrap_blocking_variable=blocks,
        seed=seed,
        verbose=False,
    )


def one_dataset(name, seed):
    setting, rng = SETTINGS[name], np.random.default_rng([list(SETTINGS).index(name), seed])
    model, new = fit(setting.draw(rng, setting.rows), seed, setting.loss), setting.draw(rng, NEW_ROWS)
    summary, band = model.summary(), model.predict_interval(new, "prediction", 0.9)
    return summary.effects, summary.importance, new.y.between(band.lower, band.upper).mean()


def judge(name, outcomes):
    effects, importances, covered = zip(*outcomes, strict=True)
    effects, importances = pd.concat(effects, ignore_index=True), pd.concat(importances, ignore_index=True)
    truth = effects.variable.map(true_effects(name))
    effects = effects.assign(
        covers=truth.between(effects.lower, effects.upper), error=effects.estimate - truth
    )
    each = effects.groupby("variable")
    ratios = each.se.mean() / each.estimate.std()

    def significant(table, variable):
        return f"{(table.p_value[table.variable.str.startswith(variable)] < 0.05).mean():.1%}"

    return {
        "Setting": name,
        "Rows": SETTINGS[name].rows,
        "Coverage": f"{effects.covers.mean():.1%}",
        "Lowest coverage": f"{each.covers.mean().min():.1%}",
        "SE / spread": f"{ratios.mean():.2f}",
        "Highest SE / spread": f"{ratios.max():.2f}",
        "Largest bias": f"{max(each.error.mean(), key=abs):+.3f}",
        "False effects": significant(effects, UNRELATED),
        "False importances": significant(importances, UNRELATED),
        "Importance finds x3": significant(importances, WEAK),
        "Prediction coverage": f"{np.mean(covered):.1%}",
    }


def one_published(name, seed):
    rng = np.random.default_rng(seed)
    x = correlated(rng, 1000, PUBLISHED[name][0])
    model = fit(x.assign(y=rng.normal(x.x1 + x.x5, 0.3)), seed, bootstrap=None)
    return model.conditional_effects().to_frame().estimate[:2].to_numpy()


def compare(name, outcomes):
    correlation, *published = PUBLISHED[name]
    means, errors = np.mean(outcomes, 0), np.std(outcomes, 0, ddof=1) / np.sqrt(len(outcomes))
    return {
        "Correlation": correlation,
        "x1 (truth 1)": f"{means[0]:.3f} ± {errors[0]:.3f}",
        "x2 (truth 0)": f"{means[1]:.3f} ± {errors[1]:.3f}",
        "Published network": " and ".join(map(str, published)),
    }


def print_table(rows):
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=200, help="per setting")
    parser.add_argument(
        "--settings", nargs="+", choices=[*SETTINGS, *PUBLISHED], default=[*SETTINGS, *PUBLISHED]
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes, with one thread each")
    arguments, started = parser.parse_args(), time.perf_counter()
    if arguments.jobs == 1:
        torch.set_num_threads(1)
    with parallel_config("loky", n_jobs=arguments.jobs, inner_max_num_threads=1):
        for known, simulate, summarise in (
            (SETTINGS, one_dataset, judge),
            (PUBLISHED, one_published, compare),
        ):
            rows = [
                summarise(
                    name, Parallel()(delayed(simulate)(name, seed) for seed in range(arguments.datasets))
                )
                for name in arguments.settings
                if name in known
            ]
            if rows:
                print_table(rows)
    print(f"{arguments.datasets} data sets per setting, in {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    main()

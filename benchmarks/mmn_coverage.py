"""How often an mmn's 95% intervals cover the slopes of its table: mmn_coverage.py [--sets N]."""

import argparse

import numpy as np
import pandas as pd
from timing import print_table

from pycito import conv, create_architecture, linear, max_pool, mmn, simulate_shapes

ROWS = 200
VARIABLES = {  # slope, and how much of the shape's area is in the variable
    "Slope 1, independent of the image": (1, 0),
    "Slope 0, independent of the image": (0, 0),
    "Slope 1, correlated with the image": (1, 1),
    "Slope 0, correlated with the image": (0, 1),
}
KINDS = np.repeat(list(VARIABLES), 2)
SLOPES, SHARES = np.array([VARIABLES[kind] for kind in KINDS]).T


def effects(seed: int) -> pd.DataFrame:
    rng, (images, _) = np.random.default_rng(seed), simulate_shapes(ROWS, 10, seed=seed)
    area = images.mean((1, 2, 3))
    area = (area - area.mean()) / area.std()
    table = rng.normal(size=(ROWS, len(KINDS))) + np.outer(area, SHARES)
    data = {"y": rng.normal(table @ SLOPES + area), "table": table, "images": rng.normal(images, 0.1)}
    data["arch"] = create_architecture(conv(4), max_pool(), linear())
    model = mmn("y ~ dnn(X=table) + cnn(images, arch)", data, seed=seed, verbose=False)
    found = model.conditional_effects().to_frame()
    covered = (found["lower"] <= SLOPES) & (found["upper"] >= SLOPES)
    return found.assign(kind=KINDS, covered=covered, error=found["estimate"] - SLOPES)


def rows(sets: int):
    for kind, own in pd.concat(map(effects, range(sets))).groupby("kind", sort=False):
        numbers = own["error"].mean(), own["error"].std(), own["se"].mean()
        shares = own["covered"].mean(), (own["p_value"] < 0.05).mean()
        yield kind, *(f"{share:.0%}" for share in shares), *(f"{number:.3f}" for number in numbers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=50)
    header = ["Variable", "Covered", "Significant", "Bias", "SD of estimates", "Mean SE"]
    print_table(header, rows(parser.parse_args().sets))

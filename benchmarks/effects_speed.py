"""All effects of 11,000 rows by 20 columns, beside DoubleML's one.

OMP_NUM_THREADS=1 python benchmarks/effects_speed.py
"""

import numpy as np
from doubleml import DoubleMLData, DoubleMLPLR
from effect_settings import independent
from sklearn.ensemble import HistGradientBoostingRegressor
from timing import print_machine, print_table, race

from pycito import dnn

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x = independent(rng, 11_000, 20)
    data = x.assign(y=rng.normal(np.sin(x.x1) + x.x2 * x.x3 + 0.5 * x.x4 + 0.3 * x.x5**2))
    boosting = HistGradientBoostingRegressor(random_state=0)
    contenders = {
        "Fit and all 20 effects": lambda: dnn("y ~ .", data, seed=1, verbose=False).conditional_effects(),
        "Fit and summary": lambda: dnn("y ~ .", data, seed=1, verbose=False).summary(),
        "DoubleML with boosting, one effect": lambda: DoubleMLPLR(
            DoubleMLData(data, "y", "x4"), boosting, boosting
        ).fit(),
    }
    print_machine()
    print_table(["Job", "Seconds"], ((name, f"{s:.1f}") for name, (s, _) in race(contenders, 3).items()))

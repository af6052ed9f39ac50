"""A small response for every loss, and helpers that call a family as training does."""

from functools import partial

import numpy as np
import torch
from statsmodels.genmod import families as sm

from pycito.families import make_family, quantile
from pycito.families.gradients import by_autograd as autograd
from pycito.formula.response import Response

links = sm.links


def numeric(values, *names):
    values = np.asarray(values, dtype=float).reshape(len(values), -1)
    names = names or ("y", "z", "u", "v", "w", "t")[: values.shape[1]]
    return Response(names[0] if len(names) == 1 else f"cbind({', '.join(names)})", names, values)


def factor(codes, levels, name="y"):
    return Response(name, (name,), np.asarray(codes, dtype=float)[:, None], tuple(levels))


def bind(loss, response, as_cito=False, **options):
    family = make_family(loss, response, as_cito=as_cito, **options)
    return family, family.encode(response)


def tensor(values):
    return torch.tensor(np.asarray(values, dtype=float))


def identity_units(family, y):
    return family.units(y, None, standardize=False, center=True)


def parameters_of(family, y, **given):
    raw = family.raw_from(given, np.zeros(family.n_parameters), identity_units(family, y))
    return family.parameters(tensor(raw)[None])


def gradients(family, eta, y, share, raw, by_autograd=False):
    """On transposed views, under inference mode, into buffers that hold NaN."""
    eta, y, share = (x.mT.contiguous().mT for x in (eta, y, share))
    out = torch.full_like(eta, torch.nan)
    out_raw = raw.new_full((len(raw), raw.shape[1] + 3), torch.nan)[:, 3:]
    before = [x.clone() for x in (eta, y, share, raw)]
    with torch.inference_mode():
        (partial(autograd, family) if by_autograd else family.backward)(eta, y, share, raw, out, out_raw)
    torch.testing.assert_close([eta, y, share, raw], before, rtol=0, atol=0, equal_nan=True)
    return out, out_raw


_rng = np.random.default_rng(0)
ROWS = 40
REAL = numeric(_rng.normal([3, -20], [1, 5], (ROWS, 2)))
POSITIVE = numeric(_rng.gamma(3, [1, 0.3], (ROWS, 2)))
COUNTS = numeric(_rng.negative_binomial(3, [0.3, 0.4], (ROWS, 2)) * (_rng.random((ROWS, 2)) > 0.3))
AMOUNTS = numeric(POSITIVE.values * (_rng.random((ROWS, 2)) > 0.3))
BINARY = numeric(_rng.normal(size=(ROWS, 3)) + _rng.normal(size=(ROWS, 1)) * 0.6 > 0)
TRIALS = numeric(_rng.poisson([3, 5], (ROWS, 2)) + np.array([0, 1]))
CLASSES = factor(_rng.integers(3, size=ROWS), "abc")

EXAMPLES = {
    "mse": ("mse", REAL),
    "mae": ("mae", REAL),
    "gaussian": ("gaussian", REAL),
    "gaussian-log": (sm.Gaussian(links.Log()), POSITIVE),
    "heteroscedastic": ("heteroscedastic", REAL),
    "quantile": (quantile([0.1, 0.5, 0.8]), REAL),
    "quantile-single": (quantile([0.3, 0.6]), numeric(REAL.values[:, 0])),
    "bernoulli": ("bernoulli", BINARY),
    "binomial": ("binomial", TRIALS),
    "binomial-factor": (sm.Binomial(links.Probit()), factor(BINARY.values[:, 0], ["no", "yes"])),
    **{
        f"binomial-{link.__name__}": (sm.Binomial(link()), TRIALS)
        for link in (links.Probit, links.CLogLog, links.LogLog, links.Cauchy, links.Log)
    },
    "poisson": ("poisson", COUNTS),
    "poisson-sqrt": (sm.Poisson(links.Sqrt()), COUNTS),
    "nbinom": ("nbinom", COUNTS),
    "nbinom-fixed": (sm.NegativeBinomial(alpha=0.4), COUNTS),
    "zip": ("zip", COUNTS),
    "zinb": ("zinb", COUNTS),
    "cross-entropy": ("cross-entropy", CLASSES),
    "cross-entropy-columns": ("cross-entropy", numeric(CLASSES.values == np.arange(3))),
    "multinomial": ("multinomial", TRIALS),
    "clogit": ("clogit", CLASSES),
    "clogit-several": ("clogit", BINARY),
    "mvp": ("mvp", BINARY),
    "gamma": ("gamma", POSITIVE),
    "gamma-inverse": (sm.Gamma(), POSITIVE),
    "inverse-gaussian": ("inverse-gaussian", POSITIVE),
    "tweedie": ("tweedie", AMOUNTS),
    "beta": ("beta", numeric(_rng.beta([2, 0.7], 3, (ROWS, 2)))),
}

"""Seeded fits of every kind, and every public call on them. Nothing but a CitoError may be raised."""

import inspect
import pickle
import tempfile
import traceback
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import torch

import pycito
from pycito import CitoError, CitoWarning, objective, objectives, quantile
from pycito.families.objectives.specs import Objectives
from pycito.report.front import ParetoFront

ROWS = 60
LAYERS = pycito.create_architecture(pycito.conv(2), pycito.max_pool(), pycito.linear(3))


def student(pred, true, scale):
    return torch.log1p(((pred - true) / scale) ** 2 / 4) * 2.5 + scale.log()


def batch_mean(pred, true):
    return (pred - true).abs().mean()


def own_weights(pred, true, weights):
    return (weights[:, :1] * (pred - true) ** 2).mean()


def parity(pred, true, hit):
    return ((pred - pred.mean()) * (hit - hit.mean())).mean() ** 2


# The response's columns, and a loss for them.
LOSSES = [
    *[("y", loss) for loss in (None, "mae", "gaussian", "heteroscedastic", student, batch_mean, own_weights)],
    *[("y size", loss) for loss in ("mse", "heteroscedastic", quantile([0.2, 0.8]))],
    ("y", quantile([0.1, 0.5, 0.9])),
    *[("size", loss) for loss in ("gamma", "inverse-gaussian", {"type": "gamma", "link": "inverse"})],
    ("size", {"type": "gaussian", "link": "log"}),
    ("amount", "tweedie"),
    ("rate", "beta"),
    *[("count", loss) for loss in ("poisson", "nbinom", "zip", "zinb", {"type": "poisson", "link": "sqrt"})],
    ("count wins", "nbinom"),
    *[("hit", {"type": "binomial", "link": link}) for link in ("logit", "probit", "cloglog", "log")],
    *[(name, "binomial") for name in ("share", "sex", "flag", "wins losses")],
    *[("hit other", loss) for loss in ("bernoulli", "mvp", "clogit")],
    *[("label", loss) for loss in (None, "multinomial", "clogit", batch_mean)],
    ("flag", None),
    ("share rest", "cross-entropy"),
    ("wins losses count", "multinomial"),
    ("y sex count", objectives({"y": "gaussian", "sex": "binomial", "count": "zip"})),
    ("label count", objectives({"label": "softmax", "count": "poisson"}, combine="min_norm")),
    ("y label", objectives({"y": quantile([0.2, 0.8]), "label": "softmax"})),
    ("share size", objectives({"share": "binomial", "size": "gamma"})),
    ("wins losses y", objectives({"won": objective("binomial", ["wins", "losses"]), "y": "heteroscedastic"})),
    ("y hit", objectives({"y": "mse", "fair": objective(parity, on="y", extra="hit")})),
]
TERMS = ["a", "a + b + g", "a * g", "log(b) + two + truth", "poly(a, 2) + grade", "day + fixed", "g", "1"]


def table(rng, gaps=False, new_levels=False):
    """Predictors of every type, and a response for every loss."""
    a, b, trials = rng.normal(size=ROWS), rng.uniform(1, 90, ROWS), rng.integers(1, 9, ROWS)
    signal = a + rng.normal(0, 0.7, ROWS)
    wins = rng.binomial(trials, 1 / (1 + np.exp(-a)))
    columns = {
        "a": a,
        "b": b,
        "two": rng.integers(2, size=ROWS),
        "truth": rng.random(ROWS) < 0.4,
        "g": rng.choice(list("uvw" + "z" * new_levels), ROWS),
        "grade": pd.Categorical(rng.choice(["lo", "mid", "hi"], ROWS), ["lo", "mid", "hi"], ordered=True),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=ROWS), "D"),
        "fixed": 3.0,
        "site": rng.choice([f"s{k}" for k in range(8 + 2 * new_levels)], ROWS),
        "effort": rng.uniform(0.8, 1.2, ROWS),
        "w": rng.uniform(0.2, 3, ROWS) * (rng.random(ROWS) > 0.1),
        "trials": trials,
        "y": 50 + 10 * signal,
        "size": np.exp(signal / 2),
        "amount": np.exp(signal / 2) * (rng.random(ROWS) > 0.3),
        "rate": 1 / (1 + np.exp(-signal)),
        "count": rng.poisson(np.exp(0.5 + signal / 2)),
        "wins": wins,
        "losses": trials - wins,
        "share": wins / trials,
        "rest": 1 - wins / trials,
        "hit": (signal > 0.3).astype(int),
        "other": (signal + rng.normal(size=ROWS) > 0).astype(int),
        "flag": signal > 0,
        "sex": np.where(signal > 0, "male", "female"),
        "label": np.array(["low", "mid", "top"])[np.digitize(signal, [-0.5, 0.5])],
    }
    data = pd.DataFrame(columns, index=rng.permutation(ROWS) + 100)
    for name in ("a", "g", "site", "y", "count", "label", "w") if gaps else ():
        data[name] = data[name].mask(rng.random(ROWS) < 0.04)
    return data


class Case:
    """A fit that follows from the seed, and other rows in the form that it takes."""

    def __init__(self, seed):
        self.seed, self.rng, self.random = seed, np.random.default_rng(seed), Random(seed)
        self.kind = self.pick("dnn", "dnn", "dnn", "glm", "glm", "xy", "cnn", "mmn", "mmn")
        responses, self.loss = self.pick(*LOSSES)
        self.responses, self.gaps = responses.split(), self.chance(0.4)
        self.terms = self.pick(*TERMS)
        self.terms += " + e(site, dim=2)" * self.chance(0.3)
        self.terms += " + offset(log(effort))" * self.chance(0.25)
        self.own_table = table(self.rng, self.gaps)
        self.own = self._rows(self.own_table)
        self.settings = self._row_settings() | self._training_settings()

    def __str__(self):
        shown = {k: v if len(repr(v)) < 99 else type(v).__name__ for k, v in self.settings.items()}
        return f"{self.kind} {self.responses} ~ {self.terms}, gaps={self.gaps}, {shown}"

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def options(self, **choices):
        return {name: self.pick(*each) for name, each in choices.items()}

    @property
    def has_y(self):
        return self.kind in ("xy", "cnn")

    def _rows(self, data):
        """The inputs, and their `Y` if the model takes one."""
        if self.kind in ("dnn", "glm"):
            return data, None
        y = data[self.responses]
        if self.kind == "xy":
            return data[["a", "b", "g"]], y
        images = self.rng.normal(data["two"].to_numpy()[:, None, None, None], 1, (len(data), 1, 5, 6))
        if self.kind == "cnn":
            return images, y
        return {"images": images, "table": data, "layers": LAYERS, **dict(y.items())}, None

    def new_rows(self, *sizes):
        data = table(self.rng, self.chance(0.4), self.chance(0.3))
        return self._rows(data[: self.pick(ROWS, *sizes)])

    def _per_row(self, name):
        by_name = not self.has_y and self.chance(0.7)
        return name if by_name else self.own_table[name].to_numpy()

    def _row_settings(self):
        settings = {"na_action": self.pick("auto", "drop", "impute")}
        if "share" in self.responses or self.chance(0.35):
            settings["weights"] = self._per_row(self.pick("trials", "trials", "w"))
            settings |= self.options(weight_type=("auto", "frequency", "sampling"))
        if self.responses in (["label"], ["sex"], ["flag"]) and self.chance(0.3):
            settings["class_weights"] = "balanced"
        if self.chance(0.2):
            settings["bootstrap_blocking_variable"] = self._per_row("site")
        apart = self.new_rows(20)
        apart = apart if self.has_y else apart[0]
        settings["validation"] = self.pick(None, None, None, 0.25, [0, 5, 7, 30], apart)
        return settings

    def _training_settings(self):
        settings = self.pick({}, {"ensemble": 1}, {"ensemble": 2}, {"bootstrap": 3}, {"bootstrap": 4})
        settings |= {"loss": self.loss, "epochs": self.pick(2, 2, 2, 3, 0)}
        if self.loss is student:
            settings["custom_parameters"] = {"scale": 5.0}
        if self.chance(0.35):
            settings |= self.options(
                optimizer=("sgd", "adam", "rmsprop"), lr=[1e-3], standardize=(True, False)
            )
        if self.chance(0.2):
            settings |= self.pick(
                {"lambda_": 0.01}, {"early_stopping": 1}, {"lr_scheduler": "reduce_on_plateau"}
            )
        if self.chance(0.15):  # so that members give up or diverge
            settings |= self.pick({"burnin": 1}, {"optimizer": "sgd", "lr": 30.0})
        if self.chance(0.15):
            tuning = pycito.config_tuning(CV=2, steps=2, return_models=self.chance(0.5))
            settings |= {"lambda_": pycito.tune(0, 0.01), "tuning": tuning, "epochs": 2}
        return settings

    def fit(self):
        (data, y), settings = self.own, self.settings | {"seed": self.seed, "verbose": False}
        left = self.responses[0] if len(self.responses) == 1 else f"cbind({', '.join(self.responses)})"
        if self.kind == "cnn":
            return pycito.cnn(data, y, LAYERS, **settings)
        if self.kind == "xy":
            return pycito.dnn(X=data, Y=y, hidden=4, **settings)
        if self.kind == "mmn":
            terms = ["cnn(X=images, architecture=layers)"]
            terms += [f"dnn(~ {self.terms}, data=table, hidden=3)"] * (self.terms != "1")
            return pycito.mmn(f"{left} ~ {' + '.join(terms)}", data, fusion_hidden=4, **settings)
        hidden = None if self.kind == "glm" else self.pick(4, (5, 3))
        network = self.pick({}, {}, {}, {"bias": False}, {"dropout": 0.2} if hidden else {})
        return pycito.dnn(f"{left} ~ {self.terms}", data, hidden=hidden, **network, **settings)

    def reloaded(self, model, keep_data=False, give_rows=False):
        names = ("validation", "weights", "bootstrap_blocking_variable")
        given = {"data": self.own[0], "Y": self.own[1]} | {name: self.settings.get(name) for name in names}
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model.pycito"), keep_data)
            return pycito.load(Path(folder, "model.pycito"), loss=self.loss, **given if give_rows else {})

    def continued(self, model):
        data, y = self.new_rows()
        rows = {"X": data, "Y": y} if self.has_y else {"data": data}
        for name in ("weights", "bootstrap_blocking_variable"):
            if isinstance(self.settings.get(name), np.ndarray):
                rows[name] = self.settings[name]
        return advised(model.continue_training, 1, **rows)

    def later_lives(self):
        """Ways from a fitted model to another."""
        return {
            "saved with rows": partial(self.reloaded, keep_data=True),
            "saved without rows": self.reloaded,
            "loaded with rows": partial(self.reloaded, give_rows=True),
            "pickled": lambda model: pickle.loads(pickle.dumps(model)),
            "continued on new rows": self.continued,
            "continued and loaded": lambda model: self.reloaded(self.continued(model), keep_data=True),
            "loaded and continued": lambda model: self.continued(self.reloaded(model)),
            "one member": lambda model: model.models[-1],
            "last epoch": last_epoch,
        }


def last_epoch(model):
    model.use_model_epoch = "last"
    return model


def advised(method, /, *arguments, **keywords):
    """The call, and after an error about new levels the call that it advises."""
    try:
        return method(*arguments, **keywords)
    except CitoError as error:
        if 'unseen="average"' not in str(error) or "unseen" not in inspect.signature(method).parameters:
            raise
    return method(*arguments, **keywords, unseen="average")


def keywords_of_methods(case):
    """For each public method, the keywords of one or more calls."""
    options, scales = case.options, ("response", "link")

    def rows(name, with_y=False):
        data, y = case.new_rows(ROWS, 7, 7, 1, 0)
        return {name: data} | ({"Y": y} if with_y and case.has_y else {})

    def both(name, with_y=False, **choices):
        return [options(**choices), rows(name, with_y) | options(**choices)]

    groups = (None, None, "g" if "g" in case.terms.split() else None)
    importances = (None, "ale", "ce", "permutation", "conditional")
    return {
        "predict": [
            *both("newdata", type=scales, reduce=("mean", "median", "none"), outside=("warn", "extend")),
            rows("newdata") | case.pick({"type": "class"}, {"return_embeddings": True}),
        ],
        "predict_interval": both("newdata", True, kind=("confidence", "prediction"), level=[0.8]),
        "model_matrix": both("newdata"),
        "score": both("data", True, per_row=(False, True)),
        "residuals": [{"type": kind} for kind in ("response", "pearson", "quantile")],
        "simulate": both("newdata", True, nsim=(1, 3), seed=[1]),
        "coef": [options(member=(None, 0))],
        "embeddings": [{"column": "site"}] * ("e(site" in case.terms and not case.has_y),
        "summary": [options(importance=importances, type=scales, n_permute=[2])],
        "conditional_effects": both(
            "data",
            interactions=(False, True),
            type=scales,
            method=("analytical", "finite"),
            by=groups,
            debias=(True, True, False),
        ),
        "comparisons": [
            *both(
                "data",
                variable=["a"],
                values=[(0, 1)],
                by=groups,
                scale=("difference", "ratio", "odds_ratio"),
            ),
            options(variable=["g"], pairwise=(False, True), by=groups),
        ],
        "coefficients": [{}] * (3 if case.kind == "glm" else 1),
        "importance": both("data", True, method=importances, type=scales, n_permute=[2]),
        "ale": [
            *both("data", type=scales, analytical=(True, False), ALE_type=("quantile", "equidistant")),
            *[{"variable": case.pick("a:b", "a:g")}] * (case.terms.startswith("a + b") or case.kind == "xy"),
        ],
        "pdp": both("data", type=scales, ice=(False, True), resolution_ice=[4]),
        "gradient_maps": both("data", samples=[[0]], type=scales),
        "input_importance": both("data", n_permute=[2]),
        "plot": [
            *[{"plot_type": kind} for kind in ("residuals", "arch")],
            options(plot_type=(None, "ALE", "PDP", "effects", "importance")),
            *[{"plot_type": "tuning"}] * ("tuning" in case.settings),
        ],
        "analyze_training": [{}],
        "continue_training": [options(epochs=(0, 1), init_optimizer=(False, True), lr=(None, 1e-4))],
    }


def public(kind, test):
    return [name for name, _ in inspect.getmembers(kind, test) if not name.startswith("_")]


def is_property(member):
    return isinstance(member, property)


def show(result):
    """Everything that a user can ask of a result."""
    repr(result)
    if hasattr(result, "to_plotly_json"):
        result.to_json()
    elif type(result).__module__.startswith("pycito"):
        result._repr_html_()
        if hasattr(result, "to_frame"):
            result.to_frame()
            for name in public(type(result), is_property):
                try:
                    getattr(result, name)
                except CitoError:
                    continue
            show(result.plot())
    if isinstance(result, ParetoFront):
        show(result[0])


def calls(case, model):
    """The name of each call, and a function that makes it."""
    yield "display", lambda: model
    for name, each in keywords_of_methods(case).items():
        if hasattr(model, name):
            method = getattr(model, name)
            for keywords in each:
                if "Y" not in inspect.signature(method).parameters:
                    keywords.pop("Y", None)
                label = ", ".join(
                    k if k in ("data", "newdata", "Y") else f"{k}={v!r}" for k, v in keywords.items()
                )
                yield f"{name}({label})", partial(advised, method, **keywords)
    for name in public(type(model), is_property):
        if name != "pareto_front" or isinstance(case.loss, Objectives) or case.chance(0.1):
            yield name, partial(getattr, model, name)
    yield "continue_training(new rows)", partial(case.continued, model)
    yield "save()", partial(case.reloaded, model)


@dataclass(frozen=True)
class Outcome:
    """How one call ended: `refusal` is the message of a CitoError, and `fault` any other traceback."""

    seed: int
    case: str
    call: str
    refusal: str = ""
    fault: str = ""

    @property
    def succeeded(self):
        return not (self.refusal or self.fault)

    def __str__(self):
        return f"seed {self.seed}: {self.case}\n{self.call}\n{self.fault or self.refusal}"


def outcomes(seed, share=1.0):
    """Fit the seed's model, give it a later life, and make this share of the calls on it."""
    case, found = Case(seed), []
    life, change = case.pick(*[("as fitted", None)] * 3, *case.later_lives().items())

    def attempt(name, function):
        ending, result = {}, None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", CitoWarning)
                warnings.simplefilter("error", RuntimeWarning)
                show(result := function())
        except CitoError as error:
            ending = {"refusal": str(error)}
        except Exception:
            ending = {"fault": traceback.format_exc()}
        found.append(Outcome(seed, f"{case}, {life}", name, **ending))
        return result

    model = attempt("fit()", case.fit)
    if model is not None and change:
        model = attempt(life, partial(change, model))
    chosen = Random(seed)
    for name, function in () if model is None else calls(case, model):
        if chosen.random() < share:
            attempt(name, function)
    return found

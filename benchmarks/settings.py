"""The lead over a lean torch loop away from the plain network: settings.py [--runs N] [case ...].

The loop takes a built-in loss's arithmetic from pycito and its gradient from autograd.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from peers import HIDDEN, LR, dense, lean_loop, on_one_thread
from timing import print_machine, print_table, race
from torch import nn

from pycito import dnn, quantile

WORKLOADS = [(150, 4, 15, 100), (2_000, 10, 200, 50)]  # rows, columns, batch, epochs
LEVELS, DIMENSIONS = 50, 4
ACTIVATIONS = {"relu": nn.ReLU, "selu": nn.SELU, "tanh": nn.Tanh}
RESPONSES = {
    **dict.fromkeys(["mae", "gaussian", "heteroscedastic"], "real"),
    "binomial": "I(real > 0)",
    **dict.fromkeys(["cross-entropy", "multinomial", "clogit"], "label"),
    **dict.fromkeys(["poisson", "nbinom", "zip", "zinb"], "count"),
    **dict.fromkeys(["gamma", "inverse-gaussian"], "exp(real / 2)"),
    "beta": "I(1 / (1 + exp(real)))",
    "tweedie": "I(count * exp(real / 4))",
    "mvp": "cbind(real > 0, count > 0, x0 + real > 1)",
}
CASES: dict[str, dict[str, Any]] = {
    "plain": {},
    "selu": {"activation": "selu"},
    "tanh": {"activation": "tanh"},
    "dropout": {"dropout": 0.2},
    "penalty": {"lambda_": 0.001},
    "validation": {"validation": 0.2},
    "embedding": {"embedded": True},
    "five layers of 50": {"hidden": (50,) * 5},
    "five layers of 500": {"hidden": (500,) * 5, "epochs": 5},
    "five layers of 1,000": {"hidden": (1000,) * 5, "epochs": 2},
    "500 columns": {"columns": 500},
    "5,000 columns": {"columns": 5_000},
    "all rows in one batch": {"batchsize": 2_000},
    **{loss: {"loss": loss, "response": response} for loss, response in RESPONSES.items()},
    "quantile": {"loss": quantile([0.1, 0.5, 0.9])},
    "custom loss": {"loss": lambda pred, true: (pred - true).square()},
}


def simulate(rows: int, columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    table["real"] = table["x0"] * table["x1"] / 2 + rng.normal(size=rows)
    table["count"] = rng.poisson(np.exp(table["real"] / 2))
    table["label"] = pd.qcut(table["real"], 3).astype(str)
    return table.assign(g=pd.Categorical(rng.integers(LEVELS, size=rows)))


def fit_pycito(table: pd.DataFrame, response: str = "real", embedded: bool = False, **settings: Any) -> Any:
    terms = [*table.filter(regex=r"^x\d"), *[f"e(g, dim={DIMENSIONS})"] * embedded]
    return dnn(
        f"{response} ~ {' + '.join(terms)}", table, optimizer="adam", lr=LR, seed=0, verbose=False, **settings
    )


def fit_loop(table: pd.DataFrame, untrained: Any, settings: dict[str, Any]) -> float:
    family, loss, embedded = untrained.family, settings.get("loss"), settings.get("embedded", False)
    arrays = table.filter(regex=r"^x\d").to_numpy("float32"), untrained.task.y.astype("float32")
    data = [*map(torch.tensor, arrays), *[torch.tensor(table["g"].to_numpy(int))] * embedded]
    widths = [data[0].shape[1] + DIMENSIONS * embedded, *settings["hidden"], len(family.link_names)]
    net = dense(widths, ACTIVATIONS[settings["activation"]], settings.get("dropout", 0))
    vectors = nn.Embedding(LEVELS, DIMENSIONS)
    raw = torch.tensor(untrained.members[0].weights[None, untrained.net.loss_parameters], requires_grad=True)
    matrices = [layer.weight for layer in net if isinstance(layer, nn.Linear)]

    def loss_of(x: torch.Tensor, y: torch.Tensor, codes: torch.Tensor | None = None) -> torch.Tensor:
        output = net(x if codes is None else torch.cat([vectors(codes), x], 1))
        if loss is None:
            value = nn.functional.mse_loss(output, y)
        else:
            value = (
                loss(output, y)
                if callable(loss)
                else family.nll(output[None], y[None], family.parameters(raw))
            ).mean()
        if "lambda_" in settings:
            value = value + settings["lambda_"] / 2 * sum(each.abs().sum() + each.norm() for each in matrices)
        return value

    held = round(len(table) * settings.get("validation", 0))
    validate = torch.no_grad()(lambda: held and float(loss_of(*(each[:held] for each in data))))
    parameters = [*net.parameters(), *[vectors.weight] * embedded, *[raw] * bool(raw.numel())]
    training = [each[held:] for each in data]
    return lean_loop(parameters, loss_of, training, settings["batchsize"], settings["epochs"], validate)


def measure(names: list[str], runs: int) -> Iterator[list[str]]:
    for name in names:
        leads = []
        for rows, columns, batch, epochs in WORKLOADS:
            settings = {"hidden": HIDDEN, "activation": "relu", "batchsize": batch, "epochs": epochs}
            settings |= CASES[name]
            table = simulate(rows, settings.pop("columns", columns))
            loop = partial(fit_loop, table, fit_pycito(table, **settings | {"epochs": 0})._fit, settings)
            contenders = {
                "pycito": partial(fit_pycito, table, **settings),
                "all": loop,
                "one": partial(on_one_thread, loop),
            }
            own, *theirs = (seconds for seconds, _ in race(contenders, runs, rest=0.02).values())
            leads.append(f"{min(theirs) / own:.1f}x")
        yield [name, *leads]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    print_machine()
    header = ["Setting", *(f"{rows:,} x {columns}, {batch}" for rows, columns, batch, _ in WORKLOADS)]
    print_table(header, measure(arguments.cases, arguments.runs))

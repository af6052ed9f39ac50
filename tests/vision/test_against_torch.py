"""Training gives the weights of a plain torch loop on the same network."""

from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn

from pycito import avg_pool, config_optimizer, conv, create_architecture, linear, max_pool
from tests.recordings import assert_close
from tests.vision.examples import inputs, quick_cnn, quick_mmn

PLAIN = {"standardize": False, "shuffle": False, "batchsize": 16}  # 42 rows leave a batch of 10
OPTIMIZERS = {
    "sgd": (torch.optim.SGD, {"lr": 0.02, "momentum": 0.9, "weight_decay": 0.01}),
    "adamw": (torch.optim.AdamW, {"lr": 0.01, "weight_decay": 0.1}),
}


def numbered(*modules):
    return nn.Sequential(OrderedDict((f"l_{k}", module) for k, module in enumerate(modules, 1)))


def assert_trains_alike(fit, network, arguments, y, optimizer, lambda_=0.0):
    kind, options = OPTIMIZERS[optimizer]
    settings = PLAIN | {"optimizer": config_optimizer(optimizer, **options), "lambda_": lambda_, "alpha": 0.3}
    start = fit(epochs=0, **settings).coef()["net_parameters"]
    own = {name: value for name, value in start.items() if "input." not in name}
    missing, extra = network.load_state_dict({k: torch.tensor(v) for k, v in own.items()}, strict=False)
    assert not extra
    assert all(name.endswith("num_batches_tracked") for name in missing)

    stepper, losses = kind(network.parameters(), **options), []
    y = torch.tensor(y, dtype=torch.float32)[:, None]
    for _ in range(3):
        for rows in torch.arange(len(y)).split(16):
            loss = nn.functional.mse_loss(network(*(each[rows] for each in arguments)), y[rows])
            matrices = [each for each in network.parameters() if each.ndim > 1]
            penalty = sum(0.7 * each.abs().sum() + 0.3 * each.norm() for each in matrices)
            stepper.zero_grad()
            (loss + lambda_ * penalty).backward()
            stepper.step()
            losses.append(loss.item())

    model = fit(epochs=3, **settings)
    for name in own:
        assert_close(model.coef()["net_parameters"][name], network.state_dict()[name], 1e-3)
    assert_close(model.losses["train_l"], np.reshape(losses, (3, -1)).mean(1), 1e-3)
    assert_close(model.predict(), network.eval()(*arguments).detach(), 1e-3)


@pytest.mark.parametrize(
    ("shape", "optimizer", "lambda_"),
    [((2, 12), "sgd", 0), ((2, 8, 9), "sgd", 0.01), ((2, 8, 9), "adamw", 0), ((2, 8, 8, 9), "sgd", 0.01)],
)
def test_a_cnn_with_batch_norms_and_prelu(shape, optimizer, lambda_):
    data, d = inputs(shape=shape), len(shape) - 1
    architecture = create_architecture(
        conv(3, normalization=True, activation="prelu", bias=False),
        max_pool(),
        conv(4, 2, activation="tanh"),
        avg_pool(),
        linear(5, normalization=True, activation="prelu", bias=False),
        linear(3, activation="tanh"),
    )
    convolution, norm, maximum, mean = (
        getattr(nn, f"{kind}{d}d") for kind in ("Conv", "BatchNorm", "MaxPool", "AvgPool")
    )
    network = numbered(
        *(convolution(2, 3, 3, bias=False), norm(3), nn.PReLU(), maximum(2)),
        *(convolution(3, 4, 2), nn.Tanh(), mean(2), nn.Flatten()),
        *(nn.Linear(8 if d == 1 else 4, 5, bias=False), nn.BatchNorm1d(5), nn.PReLU()),
        *(nn.Linear(5, 3), nn.Tanh(), nn.Linear(3, 1)),
    )
    assert_trains_alike(
        lambda **settings: quick_cnn(data, architecture, **settings),
        network,
        [torch.tensor(data["images"])],
        data["y"],
        optimizer,
        lambda_,
    )


class Joined(nn.Module):
    def __init__(self):
        super().__init__()
        self.e_1, self.e_2 = nn.Embedding(3, 2), nn.Embedding(12, 3)
        self.images = numbered(nn.Conv2d(2, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
        self.table = numbered(nn.Linear(3, 4), nn.Tanh())
        self.spectra = numbered(nn.Conv1d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(6, 3), nn.ReLU())
        self.l_1, self.l_3 = nn.Linear(8 + 4 + 4 + 3, 6), nn.Linear(6, 1)

    def forward(self, images, spectra, g, site, a):
        table = self.table(torch.cat([self.e_1(g), a], 1))
        joined = [self.images(images), table, self.e_2(site), a * a, self.spectra(spectra)]
        return self.l_3(self.l_1(torch.cat(joined, 1)).relu())


@pytest.mark.parametrize(("optimizer", "lambda_"), [("sgd", 0.01), ("adamw", 0)])
def test_an_mmn_with_embeddings_and_towers_without_hidden_layers(optimizer, lambda_):
    data = inputs()
    table = data["table"]
    data |= {
        "other": table[["a", "site"]].astype({"site": "category"}),
        "spectra": data["images"][:, :1, 0, :5],
        "bare": create_architecture(conv(2), max_pool()),
        "arch": create_architecture(conv(2), linear(3)),
    }
    formula = (
        "y ~ cnn(images, bare) + dnn(~ a + e(g, dim=2), table, hidden=4, activation='tanh')"
        " + dnn(~ I(a^2) + e(site, dim=3), other, hidden=NULL) + cnn(spectra, arch)"
    )
    columns = table["g"].factorize(sort=True)[0], table["site"].to_numpy(), table[["a"]].to_numpy(np.float32)
    assert_trains_alike(
        lambda **settings: quick_mmn(data, formula, **settings),
        Joined(),
        [torch.tensor(each) for each in (data["images"], data["spectra"], *columns)],
        data["y"],
        optimizer,
        lambda_,
    )

"""The contenders. All train the same network with Adam, and return the last epoch's mean squared error."""

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from joblib import Parallel, delayed
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits
from torch import nn

HIDDEN, LR, EPOCHS = (50, 50), 0.003, 100
AS_PEERS = {
    "hidden": HIDDEN,
    "activation": "relu",
    "optimizer": "adam",
    "lr": LR,
    "epochs": EPOCHS,
}  # for dnn

Peer = Callable[[np.ndarray, np.ndarray, int, int], float]


def simulate(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + x[:, 3] + rng.normal(0, 0.5, rows)
    return x.astype(np.float32), ((y - y.mean()) / y.std()).astype(np.float32)


def dense(widths: list[int], activation: type[nn.Module] = nn.ReLU, dropout: float = 0) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), activation(), *[nn.Dropout(dropout)] * bool(dropout)]
    return nn.Sequential(*layers, nn.Linear(*widths[-2:]))


def lean_loop(
    parameters: list[torch.Tensor],
    loss_of: Callable[..., torch.Tensor],
    data: list[torch.Tensor],
    batch: int,
    epochs: int = EPOCHS,
    after_epoch: Callable[[], object] = lambda: None,
) -> float:
    optimizer = torch.optim.Adam(parameters, LR, fused=True)
    for _ in range(epochs):
        order, losses = torch.randperm(len(data[0])), []
        for some in zip(*(each[order].split(batch) for each in data), strict=True):
            optimizer.zero_grad()
            loss = loss_of(*some)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        after_epoch()
    return float(torch.stack(losses).mean())


def fit_torch(x: np.ndarray, y: np.ndarray, batch: int, seed: int) -> float:
    torch.manual_seed(seed)
    net, data = dense([x.shape[1], *HIDDEN, 1]), [torch.from_numpy(x), torch.from_numpy(y)[:, None]]
    return lean_loop(list(net.parameters()), lambda x, y: nn.functional.mse_loss(net(x), y), data, batch)


def fit_sklearn(x: np.ndarray, y: np.ndarray, batch: int, seed: int) -> float:
    steps = {"batch_size": batch, "learning_rate_init": LR, "max_iter": EPOCHS, "n_iter_no_change": EPOCHS}
    with warnings.catch_warnings(action="ignore"):
        return (
            2 * MLPRegressor(hidden_layer_sizes=HIDDEN, alpha=0, random_state=seed, **steps).fit(x, y).loss_
        )


def fit_skorch(x: np.ndarray, y: np.ndarray, batch: int, seed: int) -> float:
    from skorch import NeuralNetRegressor

    torch.manual_seed(seed)
    steps = {"lr": LR, "max_epochs": EPOCHS, "batch_size": batch, "iterator_train__shuffle": True}
    net = NeuralNetRegressor(
        dense([x.shape[1], *HIDDEN, 1]),
        optimizer=torch.optim.Adam,
        optimizer__fused=True,
        train_split=None,
        verbose=0,
        **steps,
    )
    return net.fit(x, y[:, None]).history[-1, "train_loss"]


def on_one_thread(peer: Callable[[], float]) -> float:
    threads = torch.get_num_threads()
    with threadpool_limits(1):
        torch.set_num_threads(1)
        loss = peer()
    torch.set_num_threads(threads)
    return loss


def _replicate(peer: Peer, x: np.ndarray, y: np.ndarray, batch: int, seed: int) -> float:
    rows = np.random.default_rng(seed).integers(len(x), size=len(x))
    return peer(x[rows], y[rows], batch, seed)


def bootstrap(peer: Peer, x: np.ndarray, y: np.ndarray, batch: int, replicates: int) -> float:
    jobs = (delayed(_replicate)(peer, x, y, batch, seed) for seed in range(replicates))
    return float(np.mean(Parallel(n_jobs=-1)(jobs)))


def fit_jax(x: np.ndarray, y: np.ndarray, batch: int, replicates: int, compiled: bool) -> float:
    """Each core gets one stack of members. Without `compiled`, the call compiles first, as a user's would."""
    import jax

    if not compiled:
        jax.clear_caches()
    rows = (
        np.random.default_rng(0).integers(len(x), size=(replicates, len(x)))
        if replicates
        else [range(len(x))]
    )
    keys, train = jax.random.split(jax.random.key(0), len(rows)), _jax_trainer()
    cores = min(os.cpu_count() or 1, len(rows))
    stacks = np.array_split(np.arange(len(rows)), cores)
    with ThreadPoolExecutor(cores) as pool:
        losses = pool.map(
            lambda own: np.asarray(train(keys[own], np.asarray(rows)[own], x, y, batch)), stacks
        )
        return float(np.concatenate(list(losses)).mean())


@cache
def _jax_trainer() -> Callable:
    import jax
    import jax.numpy as jnp

    def loss_of(layers, x, y, share):
        for weight, bias in layers[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        return share @ ((x @ layers[-1][0] + layers[-1][1])[:, 0] - y) ** 2

    def step(state, batch):
        layers, mean, square, count = state
        loss, gradient = jax.value_and_grad(loss_of)(layers, *batch)
        mean = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, mean, gradient)
        square = jax.tree.map(lambda old, new: 0.999 * old + 0.001 * new**2, square, gradient)
        rate, bias = LR / (1 - 0.9**count), 1 - 0.999**count
        layers = jax.tree.map(
            lambda w, m, s: w - rate * m / (jnp.sqrt(s / bias) + 1e-8), layers, mean, square
        )
        return (layers, mean, square, count + 1), loss

    def member(key, rows, x, y, batch):
        padding = -len(rows) % batch
        real = np.pad(np.ones(len(rows), np.float32), (0, padding)).reshape(-1, batch)
        keys = iter(jax.random.split(key, 2 * len(HIDDEN) + 3))
        layers = [
            [
                jax.random.uniform(next(keys), shape, minval=-1) / inputs**0.5
                for shape in ((inputs, units), (units,))
            ]
            for inputs, units in pairwise([x.shape[1], *HIDDEN, 1])
        ]

        def epoch(state, key):
            order = jnp.pad(jax.random.permutation(key, rows), (0, padding)).reshape(-1, batch)
            state, losses = jax.lax.scan(step, state, (x[order], y[order], real / real.sum(1, keepdims=True)))
            return state, losses.mean()

        zeros = jax.tree.map(jnp.zeros_like, layers)
        return jax.lax.scan(epoch, (layers, zeros, zeros, 1.0), jax.random.split(next(keys), EPOCHS))[1][-1]

    return jax.jit(jax.vmap(member, (0, 0, None, None, None)), static_argnums=4)

"""Every setting that the user left unnamed: the automatic recipe's choice, or cito's default."""

from __future__ import annotations

import math

import numpy as np

from pycito.data.resampling import FOLDS, Blocks, Split, folds, resamples
from pycito.nets.dense import DenseNet, Layer
from pycito.training.member import Settings
from pycito.training.optimizers import AdamW
from pycito.training.options import Options, StepOptions
from pycito.training.schedules import Schedule, WarmCosine

CITO_HIDDEN, CITO_ACTIVATION, CITO_LR, CITO_EPOCHS, CITO_BATCHES = (50, 50), "selu", 0.01, 100, 10

HIDDEN, ACTIVATION = (50, 50), "silu"
PEAK_LR, WEIGHT_DECAY = 0.03, 0.1
LARGEST_BATCH, FEWEST_BATCHES, MOST_BATCHES = 256, 4, 1000
FEWEST_EPOCHS, MOST_EPOCHS, STEP_BUDGET = 10, 100, 4000
OUTPUT_SCALE, EMBEDDING_SCALE = 0.1, 0.1
FEWEST_UNITS_TO_HOLD_OUT = 2 * FOLDS
MOST_LINEAR_COLUMNS = 500
GLM_ITERATIONS, GLM_EPOCHS = 1000, 500

_CONSTANT, _WARM_COSINE = Schedule(), WarmCosine()


def choose_layers(options: Options, n_outputs: int) -> list[Layer]:
    if options.automatic:
        return options.network.layers(HIDDEN, ACTIVATION, n_outputs)
    return options.network.layers(CITO_HIDDEN, CITO_ACTIVATION, n_outputs)


def wants_linear_path(options: Options, layers: list[Layer], n_rows: int, n_columns: int) -> bool:
    """It would undo a penalty or a missing bias that the user asked for, and on wide tables only add noise."""
    unconstrained = not options.steps.lambda_ and all(layer.bias for layer in layers)
    extended = options.automatic and options.standardize and len(layers) > 1
    return extended and unconstrained and 0 < n_columns <= min(n_rows, MOST_LINEAR_COLUMNS)


def linear_path_ridge(n_rows: int, n_columns: int) -> float:
    """A standard normal prior, which gets tight once there are fewer than ten rows per column."""
    return 1 / n_rows + 10 * max(0, n_columns / n_rows - 0.1)


def count_members(options: Options, net: DenseNet, started: int | None) -> int:
    """`started` is the number of networks that `start` describes, if it was given."""
    averages = options.automatic and len(net.layers) > 1
    return options.rows.bootstrap or options.rows.ensemble or started or (FOLDS if averages else 1)


def choose_splits(
    options: Options, net: DenseNet, shared: Split, block_of_row: np.ndarray | None, members: int, seed: int
) -> list[Split]:
    """`shared` holds the user's validation rows. Where they named none, the recipe holds out its own."""
    rows = options.rows
    blocks = Blocks(shared.train, block_of_row)
    holds_out = options.automatic and len(net.layers) > 1 and rows.validation is None
    holds_out = holds_out and blocks.count >= FEWEST_UNITS_TO_HOLD_OUT
    if rows.bootstrap:
        return list(resamples(blocks, None if holds_out else shared.valid, members, seed))
    return list(folds(blocks, members, seed)) if holds_out else [shared] * members


def choose_settings(steps: StepOptions, net: DenseNet, n_rows: int) -> Settings:
    """`n_rows` counts all kept rows, so that a member's settings do not depend on its neighbours."""
    optimizer, schedule = steps.optimizer, _CONSTANT
    if optimizer:
        lr, epochs, batchsize = CITO_LR, CITO_EPOCHS, max(1, round(n_rows / CITO_BATCHES))
    elif _is_plain_glm(steps, net):
        lr, epochs, batchsize = math.nan, GLM_ITERATIONS, 2**31
    else:
        glm = len(net.layers) == 1
        optimizer, schedule, lr = AdamW(weight_decay=0 if glm else WEIGHT_DECAY), _WARM_COSINE, PEAK_LR
        batchsize = max(
            min(LARGEST_BATCH, math.ceil(n_rows / FEWEST_BATCHES)), math.ceil(n_rows / MOST_BATCHES)
        )
        affordable = round(STEP_BUDGET / math.ceil(n_rows / (steps.batchsize or batchsize)))
        epochs = min(max(affordable, FEWEST_EPOCHS), GLM_EPOCHS if glm else MOST_EPOCHS)
    return Settings(
        automatic=steps.optimizer is None,
        optimizer=optimizer,
        lr=(optimizer and optimizer.lr) or steps.lr or lr,
        schedule=steps.lr_scheduler or schedule,
        epochs=epochs if steps.epochs is None else steps.epochs,
        batchsize=steps.batchsize or batchsize,
        shuffle=steps.shuffle,
        lambda_=steps.lambda_,
        alpha=steps.alpha,
        early_stopping=steps.early_stopping,
        burnin=steps.burnin,
    )


def _is_plain_glm(steps: StepOptions, net: DenseNet) -> bool:
    """L-BFGS has no rate, batches or penalty, so naming any of them asks for AdamW."""
    named = steps.lr or steps.lr_scheduler or steps.batchsize or steps.lambda_
    return len(net.layers) == 1 and not named and not any(embedding.lambda_ for embedding in net.embeddings)


def start_at_baseline(net: DenseNet, flat: np.ndarray, intercept: np.ndarray) -> None:
    """Shrink random weights in place, so that the recipe sets out from the intercept-only fit."""
    output = net.maps[-1]
    output.weight_of(flat)[...] *= OUTPUT_SCALE
    if len(net.layers) == 1:
        output.weight_of(flat)[:, net.n_embedded :] = 0  # what the data leaves open then stays at zero
    if output.bias:
        output.bias_of(flat)[...] = intercept
    for block, embedding in zip(net.tables, net.embeddings, strict=True):
        if embedding.weights is None and embedding.train:
            block.of(flat)[...] *= EMBEDDING_SCALE

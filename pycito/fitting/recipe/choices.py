"""Every setting that the user left unnamed: the automatic recipe's choice, or cito's default."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pycito.data.far_values import usual_ranges
from pycito.data.resampling import FOLDS, Blocks, Split, folds, resamples
from pycito.fitting.options import NetworkOptions, Options, StepOptions
from pycito.fitting.recipe import array_choices
from pycito.formula import Encoder
from pycito.nets.basis import FEWEST, MOST, NO_BASIS, BasisFeatures
from pycito.nets.extents import REACH, Extents
from pycito.nets.layers import Layer
from pycito.nets.network import Network
from pycito.training.member import Settings
from pycito.training.optimizers import AdamW
from pycito.training.recorded import Recorded
from pycito.training.schedules import Schedule, WarmCosine
from pycito.training.step.shrinkage import Shrinkage

CITO_HIDDEN, CITO_ACTIVATION, CITO_LR, CITO_EPOCHS, CITO_BATCHES = (50, 50), "selu", 0.01, 100, 10
CITO_FUSION_ACTIVATION = "relu"

HIDDEN, ACTIVATION = (64, 32), "silu"
PEAK_LR, WEIGHT_DECAY = 0.05, 0.04
BETAS = (0.9, 0.99)  # with torch's longer memory, one outlier can throw a settled network off
FLEXIBLE = Shrinkage(0.2, 0.25, keeps_norm=True, is_smooth=True)
SPARSE = Shrinkage(0.4, 0.65, keeps_norm=False)
DETAILED = FLEXIBLE._replace(is_smooth=False)
LARGEST_BATCH, FEWEST_BATCHES, MOST_BATCHES = 256, 4, 1000
FEWEST_EPOCHS, MOST_EPOCHS = 10, 100
INPUT_SCALE, OUTPUT_SCALE, EMBEDDING_SCALE = 1.5, 0.1, 0.1
FEWEST_ROWS_TO_HOLD_OUT, FEWEST_UNITS_TO_HOLD_OUT = 3, 2 * FOLDS  # for plain folds, and otherwise
FEW_ROWS, MOST_DECAY = 500, 0.2  # with fewer rows there are twice the members, and more decay
PILOT_VALIDATION_ROWS, MOST_PILOT_ROWS = 1000, 50_000
FEWEST_BASIS_ROWS, MOST_BASIS_COLUMNS, ROWS_PER_BASIS_COLUMN = 150, 100, 10
ROWS_PER_BASIS_FEATURE, MOST_BASIS_FEATURES, MOST_BASIS_VALUES = 50, 224, 2**27  # for more than the fewest
MOST_LINEAR_COLUMNS = 500
GLM_ITERATIONS, GLM_EPOCHS, GLM_LR = 1000, 500, 0.03

_CONSTANT, _WARM_COSINE = Schedule(), WarmCosine()


def choose_layers(
    network: NetworkOptions, automatic: bool, n_outputs: int, fusing: bool = False
) -> list[Layer]:
    if automatic:
        return network.layers(HIDDEN, ACTIVATION, n_outputs)
    return network.layers(CITO_HIDDEN, CITO_FUSION_ACTIVATION if fusing else CITO_ACTIVATION, n_outputs)


def extends_network(options: Options, layers: Sequence[Layer]) -> bool:
    """Whether basis features, shrinkage and a linear path apply. They need standardised inputs and biases."""
    is_deep = len(layers) > 1
    return options.automatic and options.standardize and is_deep and all(layer.bias for layer in layers)


def choose_extents(encoder: Encoder, x: np.ndarray, levels_off: bool) -> Extents:
    """A model that `levels_off` does so before far values, and for a trend in time at the last date."""
    extents, numeric = Extents.unknown(x.shape[1]), encoder.is_numeric
    if len(x) and numeric.any():
        numbers = x if numeric.all() else x[:, numeric]
        ends = usual_ranges(numbers) if levels_off else (numbers.min(0), numbers.max(0))
        extents.low[numeric], extents.high[numeric] = ends
    if not levels_off:
        return extents
    dates = [at for v in encoder.variables.values() if v.kind == "date" for at in v.columns]
    is_trend = np.isin(np.arange(x.shape[1]), dates) & np.isin(encoder.column_names, list(encoder.variables))
    return replace(extents, reach=np.where(is_trend, 0, REACH))


def choose_basis(options: Options, encoder: Encoder, x: np.ndarray) -> BasisFeatures:
    """For each numeric variable, of the first design column that depends on it alone."""
    owners = Counter(column for variable in encoder.variables.values() for column in variable.columns)
    unshared = (
        [column for column in variable.columns if owners[column] == 1 and encoder.is_numeric[column]]
        for variable in encoder.variables.values()
        if variable.levels is None
    )
    candidates = [columns[0] for columns in unshared if columns]
    most = min(MOST_BASIS_COLUMNS, len(x) / ROWS_PER_BASIS_COLUMN)
    if len(x) < FEWEST_BASIS_ROWS or len(candidates) > most:
        return NO_BASIS
    in_all = min(len(x) // ROWS_PER_BASIS_FEATURE, MOST_BASIS_FEATURES, MOST_BASIS_VALUES // len(x))
    affordable = in_all // max(len(candidates), 1)
    if _names_its_length(options) and len(x) <= MOST_PILOT_ROWS:  # no pilot could tell whether more pay
        affordable = FEWEST
    return BasisFeatures.learn(x, candidates, int(np.clip(affordable // FEWEST * FEWEST, FEWEST, MOST)))


def wants_linear_path(options: Options, layers: Sequence[Layer], n_rows: int, n_columns: int) -> bool:
    """It would undo a penalty that the user asked for, and on wide tables only add noise."""
    narrow = 0 < n_columns <= min(n_rows, MOST_LINEAR_COLUMNS)
    return extends_network(options, layers) and narrow and not options.steps.lambda_


def linear_path_ridge(n_rows: int, n_columns: int, dispersion: float) -> float:
    """A weak normal prior, which gets tight once there are fewer than ten rows per column."""
    return 2 * max(dispersion, 1) / n_rows + 10 * max(0, n_columns / n_rows - 0.1)


def count_members(options: Options, net: Network, n_rows: int, started: int | None) -> int:
    """`started` is the number of networks that `start` describes, if it was given."""
    averaged = 2 * FOLDS if n_rows < FEW_ROWS else FOLDS
    if not options.automatic or net.is_linear:
        averaged = 1
    elif not net.takes_design:
        averaged = array_choices.count_members(net, n_rows)
    return options.rows.bootstrap or options.rows.ensemble or started or averaged


def count_pilot_folds(options: Options, settings: Settings, shared: Split) -> int:
    """None where the user has named the epochs or a schedule, or where rows abound."""
    if not settings.shrinkage or _names_its_length(options) or len(shared.train) > MOST_PILOT_ROWS:
        return 0
    return min(FOLDS, math.ceil(PILOT_VALIDATION_ROWS * FOLDS / len(shared.train)))


def _names_its_length(options: Options) -> bool:
    return options.steps.epochs is not None or bool(options.steps.lr_scheduler)


def may_lengthen(options: Options, n_rows: int) -> bool:
    """Small tables have the most epochs already, and a bootstrap is to stay quick."""
    return n_rows > FEWEST_BATCHES * LARGEST_BATCH and not options.rows.bootstrap


def choose_splits(
    options: Options, net: Network, shared: Split, block_of_row: np.ndarray | None, members: int, seed: int
) -> list[Split]:
    """`shared` holds the user's validation rows. Where they named none, the recipe holds out its own."""
    rows = options.rows
    blocks = Blocks(shared.train, block_of_row)
    holds_out = options.automatic and not net.is_linear and rows.validation is None
    holds_out = holds_out and blocks.count >= (
        FEWEST_ROWS_TO_HOLD_OUT if block_of_row is None and not rows.bootstrap else FEWEST_UNITS_TO_HOLD_OUT
    )
    if rows.bootstrap:
        return list(resamples(blocks, None if holds_out else shared.valid, members, seed))
    return list(folds(blocks, members, seed)) if holds_out else [shared] * members


def choose_settings(options: Options, net: Network, n_rows: int, columns: Recorded) -> Settings:
    """`n_rows` counts all kept rows, so that a member's settings do not depend on its neighbours."""
    steps = options.steps
    optimizer, schedule = steps.optimizer, _CONSTANT
    if optimizer:
        lr, epochs, batchsize = CITO_LR, CITO_EPOCHS, max(1, round(n_rows / CITO_BATCHES))
    elif _is_plain_glm(steps, net) and not columns.needs_steps:
        lr, epochs, batchsize = math.nan, GLM_ITERATIONS, 2**31
    elif not net.takes_design:
        lr, epochs, batchsize, decay = array_choices.choose_settings(net, n_rows, steps.batchsize)
        optimizer, schedule = AdamW(weight_decay=decay, betas=BETAS), _WARM_COSINE
    else:
        glm = net.is_linear
        decay = 0 if glm else min(WEIGHT_DECAY * max(1, FEW_ROWS / n_rows), MOST_DECAY)
        optimizer, schedule = AdamW(weight_decay=round(decay, 3), betas=BETAS), _WARM_COSINE
        lr, batchsize = GLM_LR if glm else PEAK_LR, min(LARGEST_BATCH, math.ceil(n_rows / FEWEST_BATCHES))
        batchsize = max(batchsize, math.ceil(n_rows / MOST_BATCHES))
        # The number of steps grows with the root of the number of batches.
        batches = max(math.ceil(n_rows / (steps.batchsize or batchsize)), FEWEST_BATCHES)
        epochs = round((GLM_EPOCHS if glm else MOST_EPOCHS) * math.sqrt(FEWEST_BATCHES / batches))
        epochs = max(epochs, FEWEST_EPOCHS)
    named_rates = optimizer.lr if optimizer else None, steps.lr
    shrinks = extends_network(options, net.layers) and not steps.lambda_ and net.takes_design
    return Settings(
        automatic=steps.optimizer is None,
        optimizer=optimizer,
        lr=next(rate for rate in (*named_rates, lr) if rate is not None),
        schedule=steps.lr_scheduler or schedule,
        epochs=epochs if steps.epochs is None else steps.epochs,
        batchsize=steps.batchsize or batchsize,
        shuffle=steps.shuffle,
        drop_last=steps.drop_last,
        lambda_=steps.lambda_,
        alpha=steps.alpha,
        shrinkage=(DETAILED if n_rows > MOST_PILOT_ROWS else FLEXIBLE) if shrinks else None,
        shrinks_levels=steps.optimizer is None and not steps.lambda_,
        early_stopping=steps.early_stopping,
        burnin=steps.burnin,
        validation_every=steps.validation_every,
        validation_batchsize=steps.validation_batchsize,
        metrics=steps.metrics,
        monitor=columns.monitor(steps.monitor),
        schedule_monitor=columns.monitor((steps.lr_scheduler or schedule).monitor),
    )


def _is_plain_glm(steps: StepOptions, net: Network) -> bool:
    """L-BFGS has no rate, batches or penalty, so naming any of them asks for AdamW."""
    named = steps.lr or steps.lr_scheduler or steps.batchsize or steps.lambda_ or steps.validation_every
    return net.is_linear and not named and not any(embedding.lambda_ for embedding in net.embeddings)


def start_at_baseline(net: Network, flat: np.ndarray, intercept: np.ndarray) -> None:
    """Rescale random weights in place, so that the recipe sets out from the intercept-only fit."""
    first, output = net.maps[0], net.maps[-1]
    if len(net.layers) > 1 and net.takes_design:
        plain = first.columns - net.n_basis
        first.of(flat)[...] *= INPUT_SCALE * math.sqrt(max(first.columns, 1) / max(plain, 1))
        first.weight_of(flat)[:, plain:] = 0
    output.weight_of(flat)[...] *= OUTPUT_SCALE
    if net.is_linear:
        output.weight_of(flat)[:, net.n_embedded :] = 0  # what the data leaves open then stays at zero
    if output.bias:
        output.bias_of(flat)[...] = intercept
    for block, embedding in zip(net.tables, net.embeddings, strict=True):
        if embedding.weights is None and embedding.train:
            block.of(flat)[...] *= EMBEDDING_SCALE

"""What the models with array inputs have in common."""

from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count
from pycito.errors import ArgumentError, ArgumentTypeError, DataError
from pycito.explain.gradient_maps import integrated_gradients
from pycito.formula import Columns
from pycito.models.fitted import FittedModel
from pycito.models.predictions import predict_outputs
from pycito.nets.towers import ArrayTower
from pycito.report.maps import GradientMaps
from pycito.threads import with_own_threads

_FIRST_SAMPLES = 8
MOST_MAPPED = 2**29  # values


class OnArrays(FittedModel):
    """A model with array inputs, whose predictions can be mapped onto the samples."""

    @with_own_threads
    def gradient_maps(
        self,
        data: Any = None,
        samples: Any = None,
        response: Any = None,
        type: str = "response",
        baseline: Any = None,
        input: str | None = None,
        unseen: str = "warn",
    ) -> GradientMaps:
        """Integrated gradients: how much each pixel or other value of a sample adds to its prediction.

        A map sums to the prediction for the sample minus that for the baseline, within 1%. It explains the
        members' mean. In an mmn, the row's other inputs stay as they are.

        Parameters
        ----------
        data, samples
            New inputs as for ``predict``, and positions or flags of their rows. By default all rows of
            ``data``, or the first 8 that the model was fitted to.
        response
            A column of ``predict``, by name or position. By default each sample's most probable class, or
            the first column.
        type
            The scale: "response" or "link".
        baseline
            What stands for no signal, in the units of the samples: a number, one per channel, or a whole
            sample. By default the channel means that the network subtracts.
        input
            In an mmn, the name of the cnn term. By default the first.
        unseen
            As in ``predict``.

        Returns
        -------
        A result whose ``values`` are shaped (sample, channel, *spatial). Its table has the columns
        ``sample, response, prediction, at_baseline, map_sum``.

        Examples
        --------
        >>> from pycito import cnn, simulate_shapes
        >>> model = cnn(*simulate_shapes(60, 12, seed=1), epochs=2, ensemble=1, seed=1, verbose=False)
        >>> model.gradient_maps(samples=[0, 5], baseline=0).values.shape
        (2, 1, 12, 12)
        """
        scale, predictor = check_choice("type", type, ("response", "link")), self._predictor
        towers = [tower for tower, _ in self._fit.net.on_arrays]
        if not towers:
            raise ArgumentError("Gradient maps are for the arrays of cnn() terms. See conditional_effects().")
        inputs = [tower.name or "X" for tower in towers]
        position = 0 if input is None else inputs.index(check_choice("input", input, inputs))
        tower = towers[position]
        columns = _chosen(self._columns(data, unseen), samples, data is None, tower)
        design, names = predictor.encoder.design(columns), predictor.names(scale)
        if not design.complete.all():
            raise DataError(
                f"The sample {columns.index[~design.complete].tolist()[0]!r} has missing values, so it has "
                "no prediction to explain. Choose complete ones with samples=."
            )
        if response is None and predictor.family.classes is not None:
            responses = predict_outputs(predictor, columns, scale, "mean").to_numpy().argmax(1)
        else:
            responses = np.full(len(columns), _response(response, names))
        maps = integrated_gradients(predictor, design, position, _baseline(baseline, tower), scale, responses)
        of_input = f" of {tower.name}" if tower.name else ""
        labels = pd.DataFrame({"sample": list(columns.index), "response": np.array(names, object)[responses]})
        return GradientMaps(f"Gradient maps{of_input} on the {scale} scale", labels, maps)


def _chosen(columns: Columns, samples: Any, fitted_rows: bool, tower: ArrayTower) -> Columns:
    if samples is None:
        samples = range(min(len(columns), _FIRST_SAMPLES) if fitted_rows else len(columns))
    listed = list(samples) if pd.api.types.is_list_like(samples) else [samples]
    if len(listed) == len(columns) and all(isinstance(flag, bool | np.bool_) for flag in listed):
        listed = np.flatnonzero(listed).tolist()
    most = max(1, MOST_MAPPED // int(np.prod(tower.body.input_shape)))
    if not 0 < len(listed) <= most:
        raise ArgumentError(
            f"gradient_maps() takes 1 to {most:,} samples of this size at a time, not {len(listed):,}. "
            "Choose some with samples=."
        )
    return columns.take(np.array([check_count("samples", row, 0, len(columns) - 1) for row in listed]))


def _response(given: Any, names: tuple[str, ...]) -> int:
    """A name goes before a position, as classes may be numbers."""
    if given is None:
        return 0
    if isinstance(given, str) or str(given) in names:
        return names.index(check_choice("response", str(given), names))
    return check_count("response", given, 0, len(names) - 1)


def _baseline(given: Any, tower: ArrayTower) -> np.ndarray:
    shape = tower.body.input_shape
    if given is None:
        given = tower.input_statistics[0]
    try:
        values = np.asarray(given).astype(float)
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"baseline must be a number or an array, not {given!r:.60}.") from None
    if values.shape not in ((), shape[:1], shape) or not np.isfinite(values).all():
        raise ArgumentError(
            f"baseline must be finite, and be one number, one for each of {shape[0]} channels, or a sample "
            f"shaped {shape}. It is shaped {values.shape}."
        )
    return values if values.shape == shape else values.reshape(-1, *[1] * (len(shape) - 1))

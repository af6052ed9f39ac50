"""What all explanations of a model start from."""

from __future__ import annotations

from typing import Any

import numpy as np

from pycito.errors import ArgumentError
from pycito.explain.effects.secants import Secant, needed_secants
from pycito.explain.estimability.estimable import Estimability
from pycito.explain.explainer import Explainer
from pycito.explain.population import explainer_of, held_out, training_rows
from pycito.explain.rows import Rows
from pycito.explain.selection import read_rows
from pycito.models.diagnostics import Diagnostics

SCALES = ("response", "link")
MOST_POINTS = 1000  # for K, resolution_ice and n_permute


class Explaining(Diagnostics):
    """Each explanation is computed for every member in use, and then pooled."""

    @property
    def _explainer(self) -> Explainer:
        if "subject" not in self._cache:
            self._cache["subject"] = explainer_of(self._fit, self._predictor)
        return self._cache["subject"]

    @property
    def _has_only_arrays(self) -> bool:
        return bool(self._fit.encoder.arrays) and not self._fit.encoder.variables

    def _need_variables(self, method: str) -> None:
        if self._has_only_arrays:
            raise ArgumentError(
                f"{method}() describes the variables of a table, and this model has only array inputs. "
                "See gradient_maps() for what matters within a sample."
            )

    @property
    def _estimability(self) -> Estimability:
        if "estimability" not in self._cache:
            self._cache["estimability"] = Estimability(self._fit, self._explainer)
        return self._cache["estimability"]

    def _secants(self, scale: str) -> list[dict[str, Secant]]:
        if ("secants", scale) not in self._cache:
            self._cache["secants", scale] = needed_secants(self._explainer, training_rows(self._fit), scale)
        return self._cache["secants", scale]

    def _rows(self, data: Any, unseen: str) -> Rows:
        return read_rows(self._fit, self._predictor, data, unseen)[0]

    def _held_out(self, purpose: str, shared: bool) -> np.ndarray:
        unseen = held_out(self._fit, shared)
        if not unseen.any():
            raise ArgumentError(
                f"{purpose} needs rows that a member was not trained on, and this fit has none. "
                "Fit with bootstrap=30, or with validation=0.2."
            )
        return unseen

"""How the prediction changes along a variable."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count, check_flag
from pycito.explain.curves.ale import Binning, accumulate, mean_prediction
from pycito.explain.curves.cito_ale import integrated
from pycito.explain.curves.curve import Curve, curve_table, rug
from pycito.explain.curves.pair_ale import accumulate_pair
from pycito.explain.curves.pdp import individual_curves, partial_dependence
from pycito.explain.rows import Rows
from pycito.explain.selection import read_variables
from pycito.inference.ranges import UNBOUNDED, Range, mean_range
from pycito.models.explaining import MOST_POINTS, SCALES, Explaining
from pycito.report.notes import NO_BAND, OUT_OF_RANGE, SEPARATED_CURVES, uncertainty_note
from pycito.report.results import Curves
from pycito.report.units import units_of
from pycito.threads import with_own_threads


class ResponseCurves(Explaining):
    @with_own_threads
    def ale(
        self,
        variable: Any = None,
        data: Any = None,
        type: str = "response",
        analytical: bool = True,
        center: bool = False,
        K: int = 10,
        ALE_type: str = "quantile",
        unseen: str = "error",
    ) -> Curves:
        """Accumulated local effects: response curves that stay valid when variables are correlated.

        Parameters
        ----------
        variable
            A name or a list of names; by default all. ``"a:b"`` or ``("a", "b")`` gives what a pair does
            beyond its two curves, always from bins and centred.
        data
            The rows to use. By default those that the model was fitted to.
        type
            The scale: "response" or "link".
        analytical, center
            Follow the change from each observed value to the next and, unless ``center``, add the mean
            prediction. Otherwise add up the differences across bins; such curves are always centred.
        K, ALE_type
            The most bins, and whether they are "quantile" or "equidistant".
        unseen
            As in ``predict``.

        Returns
        -------
        A result with the columns ``variable, response, x, estimate, se, lower, upper``; a pair adds ``x2``.
        """
        self._need_variables("ale")
        scale = check_choice("type", type, SCALES)
        binned = not check_flag("analytical", analytical)
        lifted = not check_flag("center", center) and not binned
        binning = Binning(
            check_count("K", K, 1, MOST_POINTS),
            check_choice("ALE_type", ALE_type, ("quantile", "equidistant")),
        )
        chosen, explainer, rows = (
            read_variables(variable, self._fit, pairs=True),
            self._explainer,
            self._rows(data, unseen),
        )
        singles = [names[0] for names in chosen if len(names) == 1]
        height = mean_prediction(explainer, rows, scale) if lifted and singles else None
        found = accumulate(explainer.precise, rows, singles, scale, binning if binned else None, height)
        if analytical and not self._fit.options.automatic:
            found = integrated(explainer, rows, found, scale, height)
        curves = [
            found[names[0]] if len(names) == 1 else accumulate_pair(explainer, rows, names, scale, binning)
            for names in chosen
        ]
        separated = explainer.separated_on(scale) & bool(singles)
        title = "Partial dependence in place of ALE" if separated.all() else "Accumulated local effects"
        are_chances = separated & (lifted and len(singles) == len(chosen))
        bounds = Range(np.where(are_chances, 0, -np.inf), np.where(are_chances, 1, np.inf))
        notes, limits = [SEPARATED_CURVES] if separated.any() else [], mean_range(self._fit.family)
        heights = [curve.draws for curve in found.values()] if lifted and scale == "response" else []
        if any(((draws < limits.low) | (draws > limits.high)).any() for draws in heights):
            notes.append(OUT_OF_RANGE)
        return self._curves(title, scale, curves, rows, notes, bounds)

    @with_own_threads
    def pdp(
        self,
        variable: Any = None,
        data: Any = None,
        type: str = "response",
        ice: bool = False,
        resolution_ice: int = 20,
        unseen: str = "error",
    ) -> Curves:
        """Partial dependence: the mean prediction with a variable set to one value in all rows.

        Parameters
        ----------
        variable
            A name or a list of names; by default all.
        data
            The rows to use. By default those that the model was fitted to. Of more than 10,000, a sample.
        type
            The scale: "response" or "link".
        ice, resolution_ice
            Also keep each row's own curve, in that many steps, as the result's ``ice``.
        unseen
            As in ``predict``.

        Returns
        -------
        A result with the columns ``variable, response, x, estimate, se, lower, upper``.
        """
        self._need_variables("pdp")
        scale, ice = check_choice("type", type, SCALES), check_flag("ice", ice)
        resolution = check_count("resolution_ice", resolution_ice, 1, MOST_POINTS)
        names = [name for (name,) in read_variables(variable, self._fit, pairs=False)]
        explainer, rows = self._explainer, self._rows(data, unseen)
        individual = individual_curves(explainer, rows, names, scale, resolution) if ice else None
        curves = partial_dependence(explainer, rows, names, scale)
        bounds = mean_range(self._fit.family) if scale == "response" else UNBOUNDED
        return self._curves("Partial dependence", scale, curves, rows, [], bounds, individual)

    def _curves(
        self,
        title: str,
        scale: str,
        curves: list[Curve],
        rows: Rows,
        notes: list[str],
        bounds: Range = UNBOUNDED,
        ice: pd.DataFrame | None = None,
    ) -> Curves:
        explainer = self._explainer
        rugs = {
            name: rug(explainer, rows, name) for curve in curves for name in explainer.smooth(list(curve.x))
        }
        pairs = {":".join(curve.x): curve.tiles for curve in curves if curve.tiles}
        uncertain = partial(self._estimability.uncertain_points, scale) if explainer.uncertainty.df else None
        are_means = uncertain and scale == "response" and np.isfinite(bounds.low).any()
        widened = self._estimability.bounds.widened if are_means else None
        table = curve_table(explainer, curves, scale, uncertain, bounds, widened)
        notes = [
            *notes,
            *([NO_BAND] if uncertain and table["se"][table["estimate"].notna()].isna().any() else []),
        ]
        notes = [*notes, uncertainty_note(explainer.uncertainty)]
        return Curves(
            f"{title} on the {scale} scale", table, notes, rugs, pairs, units_of(self._fit.family, scale), ice
        )

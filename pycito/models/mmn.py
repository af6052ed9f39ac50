"""The model that `mmn` returns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pycito.checks import check_count
from pycito.explain.importance.inputs import by_input
from pycito.explain.population import held_out, new_rows
from pycito.explain.selection import blocks_in
from pycito.models.explanations import MOST_POINTS
from pycito.models.on_arrays import OnArrays
from pycito.report.notes import SEEN_ROWS, uncertainty_note
from pycito.report.results import Importance
from pycito.report.summary import Summary
from pycito.report.towers_figure import towers_figure
from pycito.threads import with_own_threads

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class CitoMMN(OnArrays):
    """Networks fitted to tables and arrays together, as ``mmn`` returns them."""

    def _architecture_figure(self) -> "Figure":
        return towers_figure(self._fit.net)

    def _summary(self, importance: str | None, scale: str, n_permute: int) -> Summary:
        tables = self._summary_tables(importance, scale, n_permute) if self._fit.encoder.variables else {}
        inputs = self.input_importance(n_permute=n_permute)
        return Summary(self._fit, self._uses_best, inputs=inputs, **tables)

    @with_own_threads
    def input_importance(
        self, data: Any = None, n_permute: int = 10, seed: int | None = None, unseen: str = "warn"
    ) -> Importance:
        """How much the loss rises when a term gets its whole input from another row.

        Parameters
        ----------
        data
            A dict like ``dataList``, with the response. By default each member takes the rows that it did
            not train on, as it may know its own images by heart.
        n_permute, seed
            How often to shuffle, and the seed for it: by default the fit's, so that repeated calls agree.
        unseen
            As in ``predict``.

        Returns
        -------
        A result with the columns of ``importance``, one row per term, and no p-values.
        """
        fit, explainer = self._fit, self._explainer
        repeats = check_count("n_permute", n_permute, 1, MOST_POINTS)
        seed = self._seed(seed)
        dataset = (
            fit.dataset.validation or fit.dataset if data is None else self._dataset(data, unseen=unseen)
        )
        wanted = np.ones((explainer.members, len(dataset.y)), bool)
        counts, seen = None, False
        if dataset is fit.dataset:
            held = held_out(fit, shared=False)
            seen = held.sum(1).max() < 2
            wanted = wanted if seen else held
        else:
            kept = dataset.sample.repeats
            blocks = None if data is None else blocks_in(fit, fit.encoder.lookup_frame(data), kept)
            counts = new_rows(fit, dataset.sample.columns, dataset.sample.weights, blocks).counts
        table = by_input(explainer, dataset, wanted, wanted if counts is None else counts, repeats, seed)
        notes = [SEEN_ROWS] if seen else []
        notes.append(uncertainty_note(explainer.uncertainty))
        return Importance("Importance of inputs: rise of the loss when shuffled", table, notes)

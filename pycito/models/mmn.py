"""The model that `mmn` returns."""

from typing import Any

import numpy as np

from pycito.checks import check_choice, check_count, check_seed
from pycito.explain.input_importance import by_input
from pycito.explain.population import held_out, new_rows
from pycito.explain.selection import blocks_in
from pycito.models.explanations import MOST_POINTS
from pycito.models.on_arrays import OnArrays
from pycito.report.notes import IMPORTANCE_TITLES, SEEN_ROWS, uncertainty_note
from pycito.report.results import Importance
from pycito.report.summary import Summary
from pycito.threads import with_own_threads


class CitoMMN(OnArrays):
    """Networks fitted to tables and arrays together, as ``mmn`` returns them."""

    def summary(self, importance: str | None = None, type: str = "response", n_permute: int = 10) -> Summary:
        """The importance of each input, and the importance and average effect of each table variable.

        Parameters
        ----------
        importance
            A method of ``importance``. By default "ale", or "conditional" after a bootstrap.
        type
            The scale: "response" or "link".
        n_permute
            How often the importances that shuffle do so.

        Returns
        -------
        An object that prints the tables, and has them as the DataFrames ``inputs``, ``importance`` and
        ``effects``.
        """
        if importance is not None:
            check_choice("importance", importance, IMPORTANCE_TITLES)
        of_tables = self._summarised(importance, type, n_permute) if self._fit.encoder.variables else {}
        return Summary(
            self._fit, self._uses_best, inputs=self.input_importance(n_permute=n_permute), **of_tables
        )

    @with_own_threads
    def input_importance(self, data: Any = None, n_permute: int = 10, seed: int | None = None) -> Importance:
        """How much the loss rises when a term gets its whole input from another row.

        Parameters
        ----------
        data
            A dict like ``dataList``, with the response. By default each member takes the rows that it did
            not train on, as it may know its own images by heart.
        n_permute, seed
            How often to shuffle, and the seed for it: by default the fit's, so that repeated calls agree.

        Returns
        -------
        A result with the columns of ``importance``, one row per term, and no p-values.
        """
        fit, subject = self._fit, self._subject
        repeats = check_count("n_permute", n_permute, 1, MOST_POINTS)
        seed = fit.options.seed if seed is None else check_seed(seed)
        task = (fit.task.validation or fit.task) if data is None else self._task(data)
        wanted = np.ones((subject.members, len(task.y)), bool)
        counts, seen = None, False
        if task is fit.task:
            unseen = held_out(fit, shared=False)
            seen = unseen.sum(1).max() < 2
            wanted = wanted if seen else unseen
        else:
            kept = task.sample.kept
            blocks = None if data is None else blocks_in(fit, fit.encoder.lookup_frame(data), kept)
            counts = new_rows(fit, task.sample.columns, task.sample.weights, blocks).counts
        table = by_input(subject, task, wanted, wanted if counts is None else counts, repeats, seed)
        notes = [*[SEEN_ROWS] * bool(seen), uncertainty_note(subject.uncertainty)]
        return Importance("Importance of inputs: rise of the loss when shuffled", table, notes)

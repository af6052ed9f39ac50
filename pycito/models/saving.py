"""Writing a model, and its settings, out."""

from __future__ import annotations

import os
from typing import Any

from pycito.checks import check_flag, check_path
from pycito.errors import warn
from pycito.fitting.plain_arguments import as_lists
from pycito.models.base import MissingAttributeError, Model
from pycito.storage.model_file import save_model
from pycito.threads import with_own_threads


class Saving(Model):
    @property
    def settings(self) -> dict[str, Any]:
        """The fit's arguments and seed, for JSON or YAML: ``dnn(data=df, **settings)`` repeats the fit.

        Functions and modules of yours stay in it as they are. After ``continue_training``, these are still
        the settings of the first fit.

        Examples
        --------
        >>> import plotly.data, pycito
        >>> tips = plotly.data.tips()
        >>> model = pycito.dnn("tip ~ .", tips, epochs=2, verbose=False)
        >>> pycito.dnn(data=tips, **model.settings).predict().equals(model.predict())
        True
        """
        if not self._fit.call:
            raise MissingAttributeError(
                "This model has no record of its arguments, as it is a candidate of a tuned fit. "
                "print(model) shows what was used."
            )
        withheld: list[str] = []
        settings = as_lists(self._fit.call, withheld)
        if withheld:
            warn(f"The settings lack {' and '.join(withheld)}, given as data. Add that to repeat the fit.")
        return settings

    @with_own_threads
    def save(self, path: str | os.PathLike, keep_data: bool = False) -> None:
        """Write the model to one file, from which ``pycito.load`` reads it in this or any later release.

        The file holds no code. An earlier file at ``path`` is replaced only once the new one is whole.

        Parameters
        ----------
        path
            A file in an existing folder, by custom with the suffix ".pycito".
        keep_data
            Also write the rows that the model was fitted to, images included. Explanations, residuals and
            further training need them; without this, pass them to ``load``.

        Examples
        --------
        >>> import tempfile, plotly.data, pycito
        >>> tips = plotly.data.tips()
        >>> model = pycito.dnn("tip ~ .", tips, epochs=2, verbose=False)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/tips.pycito")
        ...     pycito.load(f"{folder}/tips.pycito").predict(tips).equals(model.predict(tips))
        True
        """
        path = check_path("path", path).resolve()  # a link stays, and its target is replaced
        save_model(path, self._fit, self._chosen_epoch, check_flag("keep_data", keep_data))

"""A fitted model as one file."""

from __future__ import annotations

from pathlib import Path

from pycito.errors import warn
from pycito.fitting.fit import Fit
from pycito.storage.documents import write_record
from pycito.storage.records import SavedModel
from pycito.storage.rows import Packing, with_candidates
from pycito.training.member import DIVERGED


def save_model(path: Path, fit: Fit, epoch: str | None, keep_data: bool) -> None:
    packing = Packing()

    def packed(model: Fit) -> Fit:
        for best in (True, False):  # later, the rows or a custom loss may not be at hand
            model.complete([member for member in model.members if member.status != DIVERGED], best)
        return packing.with_rows(model) if keep_data else packing.without_rows(model)

    as_text = write_record(path, SavedModel(with_candidates(fit, packed), epoch))
    if packing.lost:
        how = (
            "are objects that a file cannot hold, so they were saved as text. Return numbers or arrays"
            if keep_data
            else "may hold data, so only single numbers among them were saved. Pass keep_data=True for all"
        )
        warn(f"The results of the hooks {sorted(packing.lost)} {how}.")
    if as_text:
        warn(
            f"Labels of the type {', '.join(sorted(as_text))} were saved as text, as files hold no code. "
            "New data may have them in either form, but predicted classes will be text."
        )

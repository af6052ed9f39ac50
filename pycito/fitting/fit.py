"""A fit: the model's structure, its rows and its members, as one value."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from pycito.errors import DataError, TrainingError
from pycito.families import Baseline, Family
from pycito.fitting.options import Options
from pycito.fitting.recipe.linear_path import fit_linear_paths
from pycito.fitting.row_counts import RowCounts
from pycito.formula import Design, Encoder
from pycito.nets.levels import LevelAverager
from pycito.nets.network import Network
from pycito.nets.predictor import Predictor
from pycito.nets.scaling import Scaling
from pycito.training.dataset import Dataset
from pycito.training.member import BURNIN, DIVERGED, INTERRUPTED, Member, Settings
from pycito.training.recorded import Recorded
from pycito.training.tensors import ScaledRows, TrainingTensors


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """A model with its rows and its members. `kind` names the function that made it: dnn, cnn or mmn."""

    kind: str
    options: Options
    encoder: Encoder
    family: Family
    scaling: Scaling
    net: Network
    levels: LevelAverager
    data: Dataset | RowCounts  # a model that was saved without its rows knows only their numbers
    baseline: Baseline
    members: list[Member]
    tuning: pd.DataFrame | None = None  # the candidates among which the settings were chosen
    call: dict[str, Any] = field(default_factory=dict)  # the first fit's arguments, in plain form

    @property
    def dataset(self) -> Dataset:
        if isinstance(self.data, RowCounts):
            rows = ", ".join(f"{name}=..." for name in self.encoder.row_arguments)
            raise DataError(
                "This needs the rows that the model was fitted to, and it was saved without them. "
                f"Load it with pycito.load(path, {rows}), or save it with keep_data=True."
            )
        return self.data

    @cached_property
    def row_counts(self) -> RowCounts:
        if isinstance(self.data, RowCounts):
            return self.data
        return RowCounts.of(self.data, self.shared_validation)

    @property
    def shared_validation(self) -> np.ndarray:
        """The user's validation rows, if they are among the fit's own."""
        among_rows = self.options.rows.validation is not None and self.dataset.validation is None
        return self.members[0].split.valid if among_rows else np.zeros(0, int)

    @property
    def recorded(self) -> Recorded:
        return Recorded(self.options.steps.metrics, self.family)

    @property
    def settings(self) -> Settings:
        return self.members[0].settings

    @property
    def baseloss(self) -> float:
        named = self.options.steps.baseloss
        return self.baseline.loss if named is None else named

    @property
    def has_validation(self) -> bool:
        return any(len(member.split.valid) for member in self.members)

    @property
    def holds_out_its_own(self) -> bool:
        """Whether the recipe, not the user, chose the validation rows."""
        return self.options.rows.validation is None and self.has_validation

    def with_status(self, status: str) -> list[int]:
        return [k for k, member in enumerate(self.members) if member.status == status]

    @property
    def used(self) -> list[int]:
        """The members behind predictions and averages. Those that gave up count only if no other is left.

        One that was interrupted counts once it has trained half as long as the furthest.
        """
        enough = max(1, max(len(member.history) for member in self.members) / 2)
        sound = [
            k
            for k, member in enumerate(self.members)
            if member.status not in (DIVERGED, BURNIN)
            and (member.status != INTERRUPTED or len(member.history) >= enough)
        ]
        return sound or self.with_status(BURNIN)

    def predictor(self, best: bool, members: list[int] | None = None) -> Predictor:
        if members is None and not self.used:
            raise TrainingError(
                "This member diverged or was not trained, so it cannot predict. See model.status."
            )
        chosen = [self.members[k] for k in (self.used if members is None else members)]
        self.complete(chosen, best)
        weights = [self.levels.averaged(m.predicting_weights(best), m.level_rows) for m in chosen]
        return Predictor.of(self.encoder, self.scaling, self.net, self.family, np.stack(weights))

    def complete(self, members: list[Member], best: bool, tensors: TrainingTensors | None = None) -> None:
        """Fit the linear path of each trained member that still lacks it for these weights."""
        pending = [member for member in members if member.history and best not in member.with_linear_path]
        if self.net.linear_path and pending:
            tensors = tensors or self.tensors(torch.device("cpu"))
            fit_linear_paths(tensors, pending, best, self.options.run.bootstrap_parallel)

    def tensors(self, device: torch.device, design: Design | None = None) -> TrainingTensors:
        design = self.encoder.design(self.dataset.sample.columns) if design is None else design
        parts = [ScaledRows(self.levels, design, self.dataset)]
        return TrainingTensors(self.family, parts, device, self.settings.precise)

    def member_baseloss(self, rows: np.ndarray) -> float:
        """What burn-in compares with. A resample can be harder than the whole table."""
        steps = self.options.steps
        if steps.burnin and steps.baseloss is None and self.options.rows.bootstrap:
            return self.dataset.baseline_loss(self.family, self.baseline, rows)
        return self.baseloss

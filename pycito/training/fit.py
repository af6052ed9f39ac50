"""A fit: the model's structure, its rows and its members, as one value."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from pycito.errors import TrainingError
from pycito.families import Baseline, Family
from pycito.formula import Design, Encoder
from pycito.nets.dense import DenseNet
from pycito.nets.levels import LevelAverager
from pycito.nets.predictor import Predictor
from pycito.nets.scaling import Scaling
from pycito.training.chunks import Stack
from pycito.training.failures import report_failures
from pycito.training.linear_path import fit_linear_paths
from pycito.training.loop import train
from pycito.training.member import BURNIN, DIVERGED, Member, Settings
from pycito.training.options import Options
from pycito.training.pilot import Pilot
from pycito.training.problem import Part, Problem
from pycito.training.progress import Progress
from pycito.training.task import Task

_NO_PILOT = Pilot()


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    options: Options
    encoder: Encoder
    family: Family
    scaling: Scaling
    net: DenseNet
    levels: LevelAverager
    task: Task
    baseline: Baseline
    members: list[Member]
    tuning: pd.DataFrame | None = None  # the candidates among which the settings were chosen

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
        """The members behind predictions and averages. Those that gave up count only if no other is left."""
        sound = [k for k, member in enumerate(self.members) if member.status not in (DIVERGED, BURNIN)]
        return sound or self.with_status(BURNIN)

    def predictor(self, best: bool, members: list[int] | None = None) -> Predictor:
        if members is None and not self.used:
            raise TrainingError(
                "This member diverged, so it cannot predict. See model.status for the others."
            )
        chosen = [self.members[k] for k in (self.used if members is None else members)]
        self.complete(chosen, best)
        weights = [
            self.levels.averaged(member.predicting_weights(best), member.level_rows) for member in chosen
        ]
        return Predictor.of(self.encoder, self.scaling, self.net, self.family, np.stack(weights))

    def complete(self, members: list[Member], best: bool, problem: Problem | None = None) -> None:
        """Fit the linear path of each trained member that still lacks it for these weights."""
        pending = [member for member in members if member.history and best not in member.completed]
        if self.net.linear_path and pending:
            problem = problem or self._problem(
                self.encoder.design(self.task.sample.columns), torch.device("cpu")
            )
            fit_linear_paths(problem, pending, best, self.options.run.bootstrap_parallel)

    def _problem(self, design: Design, device: torch.device) -> Problem:
        return Problem(self.family, [Part(self.levels, design, self.task)], device, self.settings.precise)

    def member_baseloss(self, rows: np.ndarray) -> float:
        """What burn-in compares with. A resample can be harder than the whole table."""
        steps = self.options.steps
        if steps.burnin and steps.baseloss is None and self.options.rows.bootstrap:
            return self.task.baseline_loss(self.family, self.baseline, rows)
        return self.baseloss

    def train(self, design: Design, pilot: Pilot = _NO_PILOT) -> None:
        """Run the members' remaining epochs, and report those that failed."""
        run = self.options.run
        problem, total = self._problem(design, run.device), len(self.members)
        label = f"Training {total} networks" if total > 1 else "Training"
        epochs = sum(member.epochs_left for member in pilot.members + pilot.still_to_train(self.members))
        with Progress(epochs, label, run.verbose) as progress:
            train([Stack(problem, pilot.members)], run.bootstrap_parallel, progress)
            pilot.hand_over(self.members)
            train([Stack(problem, self.members)], run.bootstrap_parallel, progress)
        report_failures(self.members, self.options, self.family.classes is not None)
        self.complete([self.members[k] for k in self.used], self.has_validation, problem)

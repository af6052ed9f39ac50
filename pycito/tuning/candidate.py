"""One choice of settings, trained once per fold."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from pycito.fitting.encoded_data import EncodedData
from pycito.fitting.fit import Fit
from pycito.training.member import BURNIN, DIVERGED, FINISHED, Member
from pycito.training.tensors import TrainingTensors

CANCELLED = "cancelled"


@dataclass(frozen=True, eq=False)
class Fold:
    """The data as encoded without the rows `test`, and those rows."""

    data: EncodedData
    test: np.ndarray


@dataclass(eq=False)
class Trial:
    """A candidate's one network on one fold."""

    fold: Fold
    fit: Fit
    tensors: TrainingTensors = field(init=False)

    @property
    def member(self) -> Member:
        return self.fit.members[0]

    @property
    def epochs_to_come(self) -> int:
        return self.member.settings.epochs - len(self.member.history) if self.member.status == FINISHED else 0

    def losses(self) -> list[float]:
        """On the training and on the test rows, of the model as it would predict."""
        fit, design = self.fit, self.fold.data.design
        fit.complete(fit.members, fit.has_validation, self.tensors)
        predictor = fit.predictor(fit.has_validation)
        both = self.member.split.train, self.fold.test
        etas = [(predictor.eta(design.take(rows))[0].numpy(), rows) for rows in both]
        return [fit.dataset.loss(fit.family, eta, predictor.parameters, rows) for eta, rows in etas]

    def as_single_fit(self) -> Fit:
        return replace(self.fit, members=[replace(self.member, part=0)])


@dataclass(eq=False)
class Candidate:
    """One choice of settings, with its network on each fold and its mean losses."""

    trials: list[Trial]
    cancelled: bool = False
    interim: np.ndarray | None = None  # each fold's test loss after the latest stage
    train: float = math.inf
    test: float = math.inf

    @property
    def status(self) -> str:
        stops = {trial.member.status for trial in self.trials}
        for failure in (DIVERGED, BURNIN):
            if failure in stops:
                return failure
        return CANCELLED if self.cancelled else FINISHED

    def score(self, fold_weights: np.ndarray) -> None:
        if self.status != DIVERGED:
            with np.errstate(all="ignore"):
                train, test = np.array([trial.losses() for trial in self.trials]).T
                means = train.mean(), np.average(test, weights=fold_weights)
            self.train, self.test = (float(mean) if np.isfinite(mean) else math.inf for mean in means)


def trials_of(candidates: Iterable[Candidate]) -> list[Trial]:
    return [trial for candidate in candidates for trial in candidate.trials]

"""Training all candidates side by side, in stages between which the hopeless ones are cancelled."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import torch

from pycito.threads import run_all
from pycito.training.loop import train
from pycito.training.member import DIVERGED, FINISHED
from pycito.training.parallel.chunks import Stack, plan_chunks
from pycito.training.progress import Progress
from pycito.training.tensors import ScaledRows, TrainingTensors
from pycito.training.validation import Validator
from pycito.tuning.candidate import Candidate, Trial, trials_of

STAGES = 10
PACE_STAGES = 3  # a loss that falls like 1 / epoch gains at most 2.5 times its latest stage's gain
MARGIN = 0.02  # of what the leader gains over the baseline


class Race:
    """The training of all candidates, side by side."""

    def __init__(self, candidates: list[Candidate], fold_weights: np.ndarray, threads: int | None) -> None:
        self._candidates, self._fold_weights, self._threads = candidates, fold_weights, threads
        _share_tensors(trials_of(candidates))

    def run(self, cancel: bool, progress: Progress) -> Candidate:
        """Train and score every candidate, and return the best."""
        stages = STAGES if cancel else 1
        for stage in range(1, stages + 1):
            self._train(self._running, stage / stages, progress)
            if stage < stages:
                _cancel_hopeless(self._running, stages - stage)
        self._score(self._candidates)
        # A leader can overfit after others were cancelled for lagging behind it. No unfinished one may win.
        while (best := min(self._candidates, key=lambda candidate: candidate.test)).cancelled:
            best.cancelled, best.train, best.test = False, math.inf, math.inf
            self._train([best], 1, progress)
            self._score([best])
        progress.advance(sum(trial.epochs_to_come for trial in trials_of(self._candidates)))
        return best

    @property
    def _running(self) -> list[Candidate]:
        return [candidate for candidate in _sound(self._candidates) if not candidate.cancelled]

    def _train(self, candidates: Sequence[Candidate], share: float, progress: Progress) -> None:
        trials = trials_of(candidates)
        for trial in trials:
            member = trial.member
            due = math.ceil(share * member.settings.epochs) - len(member.history)
            member.epochs_left, member.with_linear_path = due if member.status == FINISHED else 0, {}
        train([Stack(trial.tensors, [trial.member]) for trial in trials], self._threads, progress)

    def _score(self, candidates: Sequence[Candidate]) -> None:
        run_all(lambda candidate: candidate.score(self._fold_weights), candidates, 1)


def _sound(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.status != DIVERGED]


def _cancel_hopeless(candidates: Sequence[Candidate], stages_left: int) -> None:
    """Hopeless is one that stays clearly behind today's leader even if it keeps its pace for a while."""
    if len(candidates) < 2:
        return
    all_losses = _test_losses(trials_of(candidates)).reshape(len(candidates), -1)
    leader = all_losses[np.nan_to_num(all_losses.mean(1), nan=np.inf).argmin()]
    margin = MARGIN * abs(candidates[0].trials[0].fit.baseline.loss - leader.mean())
    for candidate, losses in zip(candidates, all_losses, strict=True):
        if candidate.interim is not None and any(trial.epochs_to_come for trial in candidate.trials):
            with np.errstate(all="ignore"):
                gap, pace = losses - leader, abs((candidate.interim - losses).mean())
                noise = 2 * gap.std(ddof=1) / math.sqrt(len(gap))
                candidate.cancelled = bool(gap.mean() - pace * min(stages_left, PACE_STAGES) > margin + noise)
        candidate.interim = losses


def leader(candidates: Sequence[Candidate]) -> Trial | None:
    """A trained network of the candidate whose test loss is the lowest so far."""
    trained = [[t for t in candidate.trials if t.member.history] for candidate in _sound(candidates)]
    losses = {
        trials[0]: np.nan_to_num(_test_losses(trials).mean(), nan=np.inf) for trials in trained if trials
    }
    return min(losses, key=losses.__getitem__, default=None)


def _share_tensors(trials: Sequence[Trial]) -> None:
    """Trials of one shape form one stack over all folds, and all shapes share the folds' rows."""
    alike: dict[Hashable, list[Trial]] = defaultdict(list)
    for trial in trials:
        net = trial.fit.net
        widths = tuple(dense.widths[0] for dense in net.sequences)  # folds may differ in which term has gaps
        alike[net.n_inputs, widths, net.layers, net.linear_path, trial.member.settings.precise].append(trial)
    stored: dict[Hashable, TrainingTensors] = {}
    for group in alike.values():
        parts = {t.fit.scaling: ScaledRows(t.fit.levels, t.fold.data.design, t.fit.dataset) for t in group}
        fit, precise = group[0].fit, group[0].member.settings.precise
        if (key := (*parts, precise)) not in stored:
            stored[key] = TrainingTensors(fit.family, list(parts.values()), fit.options.run.device, precise)
            stored[key].devices = fit.options.run.devices
        tensors = stored[key].with_networks([part.levels for part in parts.values()])
        for trial in group:
            trial.tensors, trial.member.part = tensors, list(parts).index(trial.fit.scaling)


def _test_losses(trials: Sequence[Trial]) -> np.ndarray:
    """Of the networks as they stand, evaluated in stacks."""
    trial_of = {trial.member: trial for trial in trials}
    losses: dict[Trial, float] = {}

    def evaluate(stack: Stack) -> None:
        stacked = [trial_of[member] for member in stack.members]
        with torch.inference_mode(False), np.errstate(all="ignore"):
            weights = stack.tensors.tensor([t.member.network_weights(t.fit.has_validation) for t in stacked])
            values = Validator(stack, [trial.fold.test for trial in stacked], weights, by_rows=True)()
        losses.update(zip(stacked, values, strict=True))

    run_all(evaluate, plan_chunks([Stack(trial.tensors, [trial.member]) for trial in trials], 1).chunks, 1)
    return np.array([losses[trial] for trial in trials])

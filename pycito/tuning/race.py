"""Training all candidates side by side, in stages between which the hopeless ones are cancelled."""

from __future__ import annotations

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
from pycito.training.tensors import Part, TrainingTensors
from pycito.training.validation import Evaluator
from pycito.tuning.candidate import Candidate, Trial

STAGES = 10
PACE_STAGES = 3  # a loss that falls like 1 / epoch gains at most 2.5 times its latest stage's gain
MARGIN = 0.02  # of what the leader gains over the baseline


class Race:
    def __init__(
        self, candidates: Sequence[Candidate], fold_weights: np.ndarray, threads: int | None
    ) -> None:
        self._candidates, self._fold_weights, self._threads = candidates, fold_weights, threads
        _share_problems([trial for candidate in candidates for trial in candidate.trials])

    def run(self, cancel: bool, progress: Progress) -> Candidate:
        """Train and score every candidate, and return the best."""
        stages = STAGES if cancel else 1
        for stage in range(1, stages + 1):
            running = [each for each in self._candidates if not each.cancelled and each.status != DIVERGED]
            self._train(running, stage / stages, progress)
            if stage < stages:
                self._cancel_hopeless([each for each in running if each.status != DIVERGED], stages - stage)
        self._score(self._candidates)
        # A leader can overfit after others were cancelled for lagging behind it. No unfinished one may win.
        while (best := min(self._candidates, key=lambda each: each.test)).cancelled:
            best.cancelled, best.train, best.test = False, math.inf, math.inf
            self._train([best], 1, progress)
            self._score([best])
        progress.advance(sum(trial.epochs_to_come for each in self._candidates for trial in each.trials))
        return best

    def _train(self, candidates: Sequence[Candidate], share: float, progress: Progress) -> None:
        trials = [trial for candidate in candidates for trial in candidate.trials]
        for trial in trials:
            member = trial.member
            due = math.ceil(share * member.settings.epochs) - len(member.history)
            member.epochs_left, member.with_linear_path = due * (member.status == FINISHED), {}
        train([Stack(trial.tensors, [trial.member]) for trial in trials], self._threads, progress)

    def _score(self, candidates: Sequence[Candidate]) -> None:
        run_all(lambda candidate: candidate.score(self._fold_weights), candidates, 1)

    def _cancel_hopeless(self, candidates: Sequence[Candidate], stages_left: int) -> None:
        """Hopeless is one that stays clearly behind today's leader even if it keeps its pace for a while."""
        if len(candidates) < 2:
            return
        losses = _test_losses([trial for each in candidates for trial in each.trials]).reshape(
            len(candidates), -1
        )
        leader = losses[np.nan_to_num(losses.mean(1), nan=np.inf).argmin()]
        margin = MARGIN * abs(candidates[0].trials[0].fit.baseline.loss - leader.mean())
        for candidate, own in zip(candidates, losses, strict=True):
            if candidate.interim is not None and any(trial.epochs_to_come for trial in candidate.trials):
                with np.errstate(all="ignore"):
                    gap, pace = own - leader, abs((candidate.interim - own).mean())
                    noise = 2 * gap.std(ddof=1) / math.sqrt(len(gap))
                    candidate.cancelled = bool(
                        gap.mean() - pace * min(stages_left, PACE_STAGES) > margin + noise
                    )
            candidate.interim = own


def leader(candidates: Sequence[Candidate]) -> Trial | None:
    """A trained network of the candidate whose test loss is the lowest so far."""
    trained = [[t for t in each.trials if t.member.history] for each in candidates if each.status != DIVERGED]
    if not any(trained):
        return None
    return min(
        filter(None, trained), key=lambda trials: np.nan_to_num(_test_losses(trials).mean(), nan=np.inf)
    )[0]


def _share_problems(trials: Sequence[Trial]) -> None:
    """Trials of one shape form one stack over all folds, and all shapes share the folds' rows."""
    alike: dict[Hashable, list[Trial]] = defaultdict(list)
    for trial in trials:
        net = trial.fit.net
        widths = tuple(dense.widths[0] for dense in net.sequences)  # folds may differ in which term has gaps
        alike[net.n_inputs, widths, net.layers, net.linear_path, trial.member.settings.precise].append(trial)
    stored: dict[Hashable, TrainingTensors] = {}
    for group in alike.values():
        parts = {t.fit.scaling: Part(t.fit.levels, t.fold.table.design, t.fit.dataset) for t in group}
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
        own = [trial_of[member] for member in stack.members]
        with torch.inference_mode(False), np.errstate(all="ignore"):
            weights = stack.tensors.tensor([t.member.network_weights(t.fit.has_validation) for t in own])
            each = Evaluator(stack, [trial.fold.test for trial in own], weights, by_rows=True)()
        losses.update(zip(own, each, strict=True))

    run_all(evaluate, plan_chunks([Stack(trial.tensors, [trial.member]) for trial in trials], 1).chunks, 1)
    return np.array([losses[trial] for trial in trials])

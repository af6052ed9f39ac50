"""Training that is still to be done. A checkpoint stores one, and resuming runs it again."""

from dataclasses import dataclass, field, replace

from pycito.families import Joint
from pycito.fitting.failures import report_failures
from pycito.fitting.fit import Fit
from pycito.fitting.recipe import choices
from pycito.fitting.recipe.pilot import Pilot
from pycito.fitting.recipe.toward_baseline import shrink_to_baseline
from pycito.formula import Design
from pycito.training.loop import train
from pycito.training.member import INTERRUPTED, Member
from pycito.training.parallel.chunks import Stack
from pycito.training.progress import Progress
from pycito.training.runs import NO_HOOKS, TrainingHooks


@dataclass(eq=False)
class Job:
    """A fit whose members have epochs left, with the pilot that is to train before them."""

    fit: Fit
    pilot: Pilot = field(default_factory=Pilot)  # empty once it has handed over
    design: Design | None = None  # of the fit's rows, if it is at hand
    _pilot_winners: list[Member] = field(default_factory=list, init=False)

    @property
    def epochs_left(self) -> int:
        members = self.pilot.members + self.pilot.still_to_train(self.fit.members)
        return sum(member.epochs_left for member in members)

    @property
    def has_trained(self) -> bool:
        """Whether there is work to lose. A tuning's table is such work."""
        members = (*self.fit.members, *self.pilot.members, *self._pilot_winners)
        return self.fit.tuning is not None or any(member.history for member in members)

    def progress(self) -> Progress:
        total = len(self.fit.members)
        label = f"Training {total} networks" if total > 1 else "Training"
        return Progress(self.epochs_left, label, self.fit.options.run.verbose)

    def run(
        self,
        progress: Progress,
        training_hooks: TrainingHooks = NO_HOOKS,
        of_pilot: TrainingHooks = NO_HOOKS,
    ) -> None:
        """Run the members' remaining epochs, and report those that failed."""
        fit, run = self.fit, self.fit.options.run
        design = fit.encoder.design(fit.dataset.sample.columns) if self.design is None else self.design
        tensors = fit.tensors(run.device, design)
        tensors.devices = run.devices
        with progress:
            train([Stack(tensors, self.pilot.members)], run.bootstrap_parallel, progress, of_pilot)
            self._hand_over(progress)
            self._pilot_winners, self.pilot = self.pilot.leaders, Pilot()
            train([Stack(tensors, fit.members)], run.bootstrap_parallel, progress, training_hooks)
        has_classes = fit.family.classes is not None and not isinstance(fit.family, Joint)
        report_failures(fit.members, fit.options, has_classes)
        fit.complete([fit.members[k] for k in fit.used], fit.has_validation, tensors)
        shrink_to_baseline(fit, design)

    def _hand_over(self, progress: Progress) -> None:
        fit, times = self.fit, 1
        if self.pilot.rivals and choices.may_lengthen(fit.options, fit.row_counts.rows):
            times = self.pilot.lengthening(fit.family, fit.baseline.loss)
        self.pilot.hand_over(fit.members, times)
        if times > 1:
            progress.expect(sum(member.epochs_left for member in fit.members))

    def standing(self) -> Fit:
        """A copy of the fit as it stands. Until members have trained, the pilot's leaders stand in."""
        fit, leaders = self.fit, self.pilot.leaders or self._pilot_winners
        if leaders and not any(member.history for member in fit.members):
            options = fit.options.with_settings({"bootstrap": 0})
            fit = replace(fit, members=leaders, options=options)
        return replace(fit, members=list(map(_paused, fit.members)))


def _paused(member: Member) -> Member:
    member = member.copy()
    if member.epochs_left:
        member.stop(INTERRUPTED)
    return member

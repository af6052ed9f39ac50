"""`stop_at(seconds=)`: planning a job's epochs so that it ends, rather than breaks off, when time is up."""

from collections.abc import Callable, Sequence
from statistics import fmean
from time import monotonic

from pycito.fitting.job import Job
from pycito.fitting.recipe.choices import MOST_EPOCHS
from pycito.fitting.recipe.pilot import Pilot
from pycito.training.member import FINISHED, STOPPED, Member
from pycito.training.progress import Progress
from pycito.training.schedules import WarmCosine

_TIMED_ROUNDS = 10
_LONG_ROUND = 0.25  # of the whole time
_LEAST_SHARE = 0.3  # of their planned epochs; rather than give networks less, fewer are trained
_FEWEST_MEMBERS = 2


class Budget:
    """The time that a job may take. Its methods are called after each round of one epoch per member."""

    def __init__(self, job: Job, seconds: float, progress: Progress) -> None:
        self._job, self._seconds, self._progress = job, seconds, progress
        self._latest = monotonic()
        self._deadline = self._latest + seconds
        self._pilot_deadline: float | None = None
        self._rounds: list[float] = []  # their seconds, for the pilot and then anew for the members
        self._cut: dict[Member, int] = {}  # epochs that each running member has lost from its plan
        self._may_drop_members = _is_recipes_own_ensemble(job)

    def after_pilot_round(self, store: Callable[[], None]) -> None:
        job, rivals = self._job, self._job.pilot.members
        self._time_round()
        if self._pilot_deadline is None and self._knows_pace:
            if self._affordable(self._deadline) * len(rivals) < _LEAST_SHARE * job.epochs_left:
                self._give_up_pilot()
                return
            share = sum(member.epochs_left for member in rivals) / max(job.epochs_left, 1)
            self._pilot_deadline = self._latest + share * (self._deadline - self._latest)
        self._plan(rivals, self._pilot_deadline or self._deadline)

    def after_round(self, store: Callable[[], None]) -> None:
        members = self._job.fit.members
        self._time_round()
        if self._may_drop_members and self._knows_pace:
            self._may_drop_members = False
            self._drop_members(members)
        self._plan(members, self._deadline)

    def _time_round(self) -> None:
        now = monotonic()
        self._rounds.append(now - self._latest)
        self._latest = now

    @property
    def _knows_pace(self) -> bool:
        """The first round also sets up, so it is trusted only if there is no time to wait for a second."""
        return len(self._rounds) > 1 or self._rounds[0] >= _LONG_ROUND * self._seconds

    def _affordable(self, deadline: float) -> float:
        """How many more rounds there is time for."""
        pace = fmean(self._rounds[-_TIMED_ROUNDS:][1:] or self._rounds)
        return (deadline - self._latest) / max(pace, 1e-9)

    def _give_up_pilot(self) -> None:
        job = self._job
        before = job.epochs_left + sum(self._cut.values())
        for member in job.pilot.members:
            member.stop(STOPPED)
        job.pilot, self._rounds, self._cut = Pilot(), [], {}
        self._progress.advance(before - job.epochs_left)

    def _drop_members(self, members: list[Member]) -> None:
        """A few networks that have learnt predict better than many that have only begun."""
        running = [member for member in members if member.epochs_left]
        rounds = self._affordable(self._deadline)
        if not running or rounds <= 0:
            return
        wanted = _LEAST_SHARE * min(running[0].settings.epochs, MOST_EPOCHS) - len(running[0].history)
        kept = max(int(len(running) * rounds / max(wanted, 1e-9)), _FEWEST_MEMBERS)
        if kept < len(running):
            for member in running[kept:]:
                self._stop(member)
                members.remove(member)
            self._rounds = [self._rounds[-1] * kept / len(running)]

    def _plan(self, members: Sequence[Member], deadline: float) -> None:
        """The recipe's rate must have fallen by the last epoch. Any other schedule stays as it is."""
        rounds = max(round(self._affordable(deadline)), 1 if len(self._rounds) > 1 else 2)
        for member in members:
            schedule = member.settings.schedule
            if self._latest >= deadline or not member.epochs_left:
                self._stop(member)
            elif isinstance(schedule, WarmCosine):
                planned = member.epochs_left + self._cut.get(member, 0)
                member.epochs_left = min(rounds, planned)
                member.position = schedule.resume(member.position, member.epochs_left)
                self._cut[member] = planned - member.epochs_left
        if not any(member.epochs_left for member in members):
            self._rounds = []

    def _stop(self, member: Member) -> None:
        if undone := member.epochs_left + self._cut.pop(member, 0):
            self._progress.advance(undone)
            member.stop(STOPPED if member.status == FINISHED else member.status)


def _is_recipes_own_ensemble(job: Job) -> bool:
    """Whether the recipe chose the number of members, and none has training to lose."""
    fit, rows = job.fit, job.fit.options.rows
    named = rows.bootstrap or rows.ensemble or fit.call.get("start") is not None
    return not named and not any(member.history for member in fit.members)

"""Training in a notebook: one display that holds the progress, the time left and the loss curve."""

import base64
import sys
import time
from typing import Any

from pycito.fitting.job import Job
from pycito.fitting.options import RunOptions
from pycito.report.live_curve import HEIGHT, WIDTH, curve_svg
from pycito.report.tables import inert
from pycito.training.progress import Bar, MembersInTraining, Meter, Stage

_SHORTEST_PAUSE = 0.25  # seconds between frames
_PAUSE_PER_COST = 50  # so that frames take at most 2% of the time, however slow they are


def meter_for(run: RunOptions) -> Meter:
    """A script gets a bar of text, and never a window."""
    ipython = sys.modules.get("IPython")
    draws = run.verbose if run.plot is None else run.plot
    if (run.verbose or draws) and ipython and hasattr(ipython.get_ipython(), "kernel"):
        return LiveDisplay(ipython.display.DisplayHandle(), draws)
    return Bar() if run.verbose else Meter()


def scene_of(job: Job) -> MembersInTraining:
    """The pilot's networks, until the members take over."""
    fit = job.fit
    if rivals := job.pilot.members:
        return MembersInTraining(rivals, "pilot networks", fit.family.name, fit.baseloss)
    return MembersInTraining(fit.members, "networks", fit.family.name, fit.baseloss)


class LiveDisplay(Meter):
    """The progress display of a notebook. Whichever thread ends an epoch draws, if a frame is due."""

    def __init__(self, handle: Any, draws: bool) -> None:
        self._handle, self._draws = handle, draws
        self._stage = Stage("", 0)
        self._done = self._total = 0
        self._began = self._due = 0.0

    def begin(self, stage: Stage) -> None:
        first = not self._total
        self._stage, self._total = stage, self._done + stage.epochs + stage.later
        if first and self._total:
            self._began = time.perf_counter()
            self._show(self._handle.display)

    def advance(self, epochs: int) -> None:
        self._done += epochs
        if self._total and time.perf_counter() >= self._due:
            self._show(self._handle.update)

    def close(self) -> None:
        if self._total:
            self._show(self._handle.update, last=True)

    def _show(self, send: Any, last: bool = False) -> None:
        now = time.perf_counter()
        share = min(self._done / self._total, 1)
        status = _status(share, now - self._began, last)
        bar = f'<progress max="100" value="{100 * share:.0f}" style="vertical-align: middle"></progress>'
        html = f"<div>{self._stage.label} &nbsp;{bar}&nbsp; {status}</div>"
        if self._draws and self._stage.scene:
            curve = curve_svg(self._stage.scene())
            html += _as_image(curve) if last else curve
        send({"text/html": inert(html), "text/plain": f"{self._stage.label}: {status}"}, raw=True)
        after = time.perf_counter()
        self._due = after + max(_SHORTEST_PAUSE, _PAUSE_PER_COST * (after - now))


def _status(share: float, elapsed: float, last: bool) -> str:
    percent, taken = f"{int(100 * share)}%", _duration(elapsed)
    if last:
        return f"done in {taken}" if share == 1 else f"stopped at {percent} after {taken}"
    return f"{percent}, {taken} elapsed" + (f", {_duration(elapsed / share - elapsed)} left" if share else "")


def _duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _as_image(svg: str) -> str:
    """Inline SVG does not flicker, but only an image is shown of a notebook that is not trusted."""
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    return f'<img src="{source}" width="{WIDTH}" height="{HEIGHT}" alt="Loss by epoch">'

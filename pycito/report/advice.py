"""What went wrong in training, read from the losses alone, and what to try."""

import textwrap
from collections.abc import Sequence

import numpy as np

from pycito.fitting.fit import Fit
from pycito.report.panels import Figure
from pycito.training.member import CONVERGED, EARLY_STOPPING, Member

# Shares of what the training loss has gained over the baseline, as a likelihood has no natural zero.
_NOTABLE_FALL, _SLIGHT_FALL, _NOTABLE_RISE, _NOTABLE_GAP = 0.05, 0.01, 0.1, 0.05
_FEW_EPOCHS = 30
_ROUNDING = 1e-6
_FIGURE_WIDTH, _LINE_HEIGHT = 85, 17  # letters, and pixels

_MORE_EPOCHS = "more epochs (model.continue_training() adds them)"
_BEST_EPOCH = "model.use_model_epoch = 'best', or fit with "
_RESTRAINTS = "early_stopping, a penalty (lambda_), dropout or a smaller network"


def advice(fit: Fit, best: bool) -> list[str]:
    """Empty for a healthy fit. Of several members, the median one decides."""
    members = [fit.members[k] for k in fit.used if fit.members[k].history]
    if not members or not (fit.encoder.variables or fit.encoder.arrays):
        return []
    courses = [_Course(member, fit.baseloss, best, fit.settings.automatic) for member in members]
    # After new rows, the losses of earlier epochs do not compare.
    comparable = not any(member.earlier_rows for member in members)
    improving = comparable and _most([course.is_improving for course in courses])
    overfitted = comparable and _most([course.has_overfitted for course in courses])
    if shortfall := _shortfall(fit, courses):
        return [f"{shortfall} {_remedy_for_shortfall(fit, courses, improving, overfitted)}"]
    # The recipe's schedule lowers the training loss to the end, and overshoots to pick the best epoch.
    as_planned = fit.settings.automatic and fit.options.steps.epochs is None
    if overfitted and not (best and (as_planned or fit.settings.early_stopping)):
        return [_overfitted(courses, best)]
    if improving and (fit.has_validation or not as_planned):
        return [_improving(fit, _most([course.is_smooth for course in courses]))]
    return []


def epoch_in_use(member: Member, best: bool) -> int:
    return member.best_epoch or len(member.history) if best else len(member.history)


def _most(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


class _Course:
    """The course of one member's losses. Its last fifth is compared with what came before."""

    def __init__(self, member: Member, baseloss: float, best: bool, automatic: bool) -> None:
        self._member, self._automatic = member, automatic
        self.training, self.validation = np.array([record[:2] for record in member.history]).T
        self.used = epoch_in_use(member, best) - 1
        self._window = max(1, len(self.training) // 5)
        self._gain = abs(baseloss - self.training[-1])
        self.lowest = int(np.nan_to_num(self.validation, nan=np.inf).argmin())

    @property
    def is_improving(self) -> bool:
        validates = len(self._member.split.valid) > 0
        losses = self.validation if validates else self.training
        if self._member.status in (CONVERGED, EARLY_STOPPING):
            return False
        is_short = not self._automatic and len(losses) <= _FEW_EPOCHS
        # Late in a long run, a slight fall of the training loss alone is as likely to be memorising.
        share = _SLIGHT_FALL if is_short or (validates and not self._automatic) else _NOTABLE_FALL
        windows = [self._window, max(1, len(losses) // 3)] if is_short else [self._window]  # fifths are noisy
        return any(_falls(losses, window, share * self._gain) for window in windows)

    @property
    def is_smooth(self) -> bool:
        """A training loss that jumps about has no room for larger steps."""
        return bool((np.diff(self.training) >= 0).sum() < len(self.training) / 10)

    @property
    def has_overfitted(self) -> bool:
        """The lowest validation loss is partly luck, so its neighbours count too."""
        if self._member.status == CONVERGED or not np.isfinite([self.training, self.validation]).all():
            return False
        around = slice(max(0, self.lowest - self._window // 8), self.lowest + self._window // 8 + 1)
        (valid_then, valid_now), (train_then, train_now) = (
            (np.median(losses[around]), np.median(losses[-self._window :]))
            for losses in (self.validation, self.training)
        )
        has_risen = valid_now - valid_then > _NOTABLE_RISE * self._gain and train_now < train_then
        # A network can also learn its rows by heart beside a level validation loss. The recipe expects it.
        has_memorised = (
            0 <= train_now < min(train_then / 2, valid_now / 4)
            and valid_now - train_now > _NOTABLE_GAP * self._gain
        )
        return bool(has_risen or (has_memorised and not self._automatic))


def _falls(losses: np.ndarray, window: int, least: float) -> bool:
    """Whether the last `window` epochs lie below those before, by `least` and by more than their noise."""
    late = losses[-2 * window :]
    if len(late) < 2 or not np.isfinite(late).all():
        return False
    before, after = late.reshape(2, -1).mean(1)
    noise = np.diff(late).std() / np.sqrt(window)
    is_lowest = np.nan_to_num(losses, nan=np.inf).argmin() >= len(losses) - window
    return bool(is_lowest and before - after > max(least, 2 * noise))


def _shortfall(fit: Fit, courses: Sequence[_Course]) -> str:
    baseline = fit.baseloss
    origin = "the intercept-only model's" if fit.options.steps.baseloss is None else "as given"
    losses = {"training": np.median([course.training[course.used] for course in courses])}
    if fit.holds_out_its_own:  # only these validation rows stand for all rows, whose baseline it is
        losses["validation"] = np.mean([course.validation[course.used] for course in courses])
    for name, loss in losses.items():
        if loss > baseline + _ROUNDING * abs(baseline):
            return f"The {name} loss, {loss:.4g}, ended above the baseline of {baseline:.4g} ({origin})."
    return ""


def _remedy_for_shortfall(fit: Fit, courses: Sequence[_Course], improving: bool, overfitted: bool) -> str:
    settings = fit.settings
    if fit.net.is_linear and not fit.net.maps[-1].bias:
        return "Unlike the baseline, this model has no intercept. Leave out 0 + or bias=False to give it one."
    if improving:
        return f"It was still improving, so try {_MORE_EPOCHS}, or a larger lr."
    if overfitted and all(course.used > course.lowest for course in courses):
        return f"The model overfitted. Try {_BEST_EPOCH}{_RESTRAINTS}."
    applies = {
        f"another lr than {settings.lr:g}": not settings.automatic or fit.options.steps.lr,
        "more epochs": not settings.automatic or fit.options.steps.epochs is not None,
        "a smaller lambda_": settings.lambda_ > 0,
        "standardize=True": not fit.options.standardize,
        "optimizer='auto'": not settings.automatic,
    }
    if not (remedies := [remedy for remedy in applies if applies[remedy]]):
        return "The predictors may say little about the response. Try others, more rows, or a simpler model."
    return f"Try {'; or '.join(remedies)}. If it stays there, the predictors say little about the response."


def _overfitted(courses: Sequence[_Course], best: bool) -> str:
    epoch = np.median([course.lowest + 1 for course in courses])
    lead = "The model uses its best epoch. To do better, try " if best else f"Try {_BEST_EPOCH}"
    return (
        f"Training overfitted: after epoch {epoch:.0f} the training loss kept falling, but the validation "
        f"loss did not. {lead}{_RESTRAINTS}."
    )


def _improving(fit: Fit, smooth: bool) -> str:
    which = "validation" if fit.has_validation else "training"
    check = "" if fit.has_validation else " With validation=0.2 you see whether new rows gain too."
    faster = f", or a larger lr than {fit.settings.lr:g}" if smooth and not fit.settings.automatic else ""
    return f"The {which} loss was still improving when training ended. Try {_MORE_EPOCHS}{faster}.{check}"


def with_advice(figure: Figure, notes: Sequence[str]) -> Figure:
    """The figure, with the notes below it."""
    lines = [line for note in notes for line in textwrap.wrap(note, _FIGURE_WIDTH)]
    if not lines:
        return figure
    room = _LINE_HEIGHT * len(lines)
    corner = {"xref": "paper", "yref": "paper", "x": 0, "y": 0, "xanchor": "left", "yanchor": "top"}
    figure.add_annotation(corner, text="<br>".join(lines), yshift=-55, align="left", showarrow=False)
    return figure.update_layout(margin_b=70 + room, height=(figure.layout.height or 450) + room)

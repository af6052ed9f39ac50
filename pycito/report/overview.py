"""What a model shows of itself: its network, the settings that were used, and how training ended."""

import textwrap
from collections import Counter

import numpy as np

from pycito.data.sample import CASES, COPIES
from pycito.fitting.fit import Fit
from pycito.nets.layers import Layer
from pycito.nets.network import Network
from pycito.nets.towers import ArrayTower, TableTower, Tower
from pycito.nets.vision.steps import STATISTICS
from pycito.report.advice import advice, epoch_in_use
from pycito.report.notes import infinite_note
from pycito.report.statuses import infinite_effects, statuses
from pycito.report.tables import WIDTH, html_facts, html_title, text_facts
from pycito.training.schedules import Schedule
from pycito.tuning.search import OUTCOMES


def overview(kind: str, fit: Fit, best: bool) -> str:
    return "\n".join([_heading(kind, fit), *text_facts(_facts(fit, best), "  ")])


def html_overview(kind: str, fit: Fit, best: bool) -> str:
    return html_title(_heading(kind, fit)) + html_facts(_facts(fit, best))


def _heading(kind: str, fit: Fit) -> str:
    return f"{kind}: {textwrap.shorten(fit.encoder.formula, 3 * WIDTH, placeholder=' ...')}"


def _facts(fit: Fit, best: bool) -> dict[str, str]:
    lines = {
        "Rows": describe_rows(fit),
        "Network": _network(fit),
        "Members": describe_members(fit),
        "Training": _training(fit),
        "Loss": describe_loss(fit, best),
    }
    if fit.tuning is not None:
        tuned = ", ".join(fit.tuning.columns.drop(OUTCOMES, errors="ignore"))
        loss = fit.tuning["test"].min()
        lines["Tuned"] = f"{tuned}: the best of {len(fit.tuning)} candidates, held-out loss {loss:.4g}"
    if notes := infinite_note(infinite_effects(fit)) + advice(fit, best):
        lines["Advice"] = " ".join(notes)
    return lines


def describe_rows(fit: Fit) -> str:
    row_counts = fit.row_counts
    notes = [f"{row_counts.dropped:,} incomplete dropped"] if row_counts.dropped else []
    filled = sum(term.startswith("is.na(") for term in fit.encoder.terms) if fit.encoder.imputes else 0
    notes += [f"gaps filled in {_count(filled, 'column')}"] if filled else []
    if CASES in row_counts.steps:
        notes.append(f"the weights of {row_counts.rows - row_counts.repeated:,} rows are counts of cases")
    elif row_counts.weighted:
        notes.append("weighted")
    if COPIES in row_counts.steps:
        notes.append(f"copies of {row_counts.training_blocks:,} rows, which stay together")
    if fit.holds_out_its_own:
        notes.append("each member validates on rows that it did not train on")
    elif row_counts.separate_rows:
        notes.append(f"{row_counts.separate_rows:,} more for validation")
    elif row_counts.training_rows < row_counts.rows:
        notes.append(f"{row_counts.rows - row_counts.training_rows:,} of them for validation")
    rows = f"{row_counts.rows - row_counts.empty:,}"
    return f"{rows} ({'; '.join(notes)})" if notes else rows


def describe_members(fit: Fit) -> str:
    total, blocks = len(fit.members), fit.row_counts.training_blocks
    if fit.options.rows.bootstrap:
        unit = "rows" if blocks is None else f"{blocks} blocks"
        text = f"{_count(total, 'bootstrap replicate')} of {unit}"
    else:
        text = "1 network" if total == 1 else f"an ensemble of {total} networks"
    stops = Counter(statuses(fit))
    text += f", {len(fit.used)} used" if len(fit.used) < total else ""
    return f"{text} ({', '.join(f'{n} {status}' if total > 1 else status for status, n in stops.items())})"


def describe_loss(fit: Fit, best: bool) -> str:
    members = [fit.members[k] for k in fit.used if fit.members[k].history]
    baseline = f"baseline {fit.baseloss:.4g}"
    if not members:
        return f"{fit.family.name}: not trained; {baseline}"
    epochs = [epoch_in_use(member, best) for member in members]
    losses = np.array([member.history[epoch - 1][:2] for member, epoch in zip(members, epochs, strict=True)])
    medians = [
        f"{label} {np.nanmedian(values):.4g}"
        for label, values in zip(("training", "validation"), losses.T, strict=True)
        if not np.isnan(values).all()
    ]
    when = f"at the {'best' if best else 'last'} epoch, {np.median(epochs):.0f}"
    when = f"medians {when}" if len(members) > 1 else when
    return f"{fit.family.name}: {', '.join([*medians, baseline])} ({when})"


def _network(fit: Fit) -> str:
    net = fit.net
    towers = [f"[{t.name}: {_tower(t, net)}]" if t.name else _tower(t, net) for t in net.towers]
    layers = [" and ".join(towers), *map(_layer, net.layers[:-1]), _count(net.n_outputs, "output")]
    named = net.named(fit.members[0].weights)
    weights = sum(view.size for name, view in named.items() if not name.endswith(STATISTICS))
    path = ", and a linear path" if net.linear_path else ""
    return f"{' -> '.join(layers)}{path} ({weights:,} weights)"


def _tower(tower: Tower, net: Network) -> str:
    if isinstance(tower, TableTower):
        inputs = [_count(tower.n_columns, "input")]
        inputs += [_count(net.n_basis, "basis feature")] if net.n_basis else []
        embeddings = (net.embeddings[j] for j in tower.embedded)
        entry = " + ".join(inputs + [f"e({e.column}: {len(e.levels):,} x {e.dim})" for e in embeddings])
    else:
        assert isinstance(tower, ArrayTower)
        entry = tower.body.describe()
    return " -> ".join([entry, *map(_layer, tower.layers)])


def _layer(layer: Layer) -> str:
    notes = [module.label for module in layer.modules if module.label]
    return f"{layer.width} {layer.activation}" + (f" ({', '.join(notes)})" if notes else "")


def _training(fit: Fit) -> str:
    settings = fit.settings
    epochs = max(len(member.history) for member in fit.members)
    if settings.optimizer:
        parts = [repr(settings.optimizer), f"lr {settings.lr:g}"]
        parts += [repr(settings.schedule)] if settings.schedule != Schedule() else []
        parts += [_count(epochs, "epoch"), f"batches of {settings.batchsize:,}"]
    else:
        parts = ["L-BFGS on all rows", _count(epochs, "iteration")]
    parts += [f"lambda_ {settings.lambda_:g}, alpha {settings.alpha:g}"] if settings.lambda_ > 0 else []
    parts += ["standardised" if fit.options.standardize else "not standardised", f"seed {fit.options.seed}"]
    return ("automatic recipe: " if settings.automatic else "") + ", ".join(parts)


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"

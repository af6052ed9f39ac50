"""Tables of estimates as text and as HTML, cut to a length that can be read."""

import textwrap
from html import escape

import numpy as np
import pandas as pd

WIDTH = 100
MARKS = "Significance: *** below 0.001, ** below 0.01, * below 0.05, . below 0.1."
NUMBERS = ("estimate", "se", "lower", "upper", "p_value")

_MOST_ROWS, _MOST_LEVELS, _WIDEST_LABEL = 60, 8, 48
_THRESHOLDS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


def leading_rows(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """In a table that is too long, a factor with many levels gives way first."""
    if len(table) <= most:
        return table
    variables = table["variable"].str.partition("[")[0]
    others = [] if "x" in table else [table[name] for name in table if name not in ("variable", *NUMBERS)]
    return table[table.groupby([variables, *others], observed=True).cumcount() < _MOST_LEVELS].head(most)


def shorten(label: object, width: int = _WIDEST_LABEL) -> str:
    """On one line, and with both ends, as names often differ only in their last letters."""
    text = f"{label:.6g}" if isinstance(label, float) else str(label).removesuffix(" 00:00:00")
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def _cells(table: pd.DataFrame) -> dict[str, list[str]]:
    """Without the columns of uncertainty that the fit cannot fill."""
    cells = {}
    for name, values in table.items():
        if name not in NUMBERS:
            cells[shorten(name)] = [shorten(value) for value in values]
        elif name == "estimate" or values.notna().any():
            cells[name] = [f"{value:.4g}" for value in values]
    if "p_value" in cells:
        cells["p_value"] = ["<0.0001" if p < 1e-4 else f"{p:.4f}" for p in table["p_value"]]
        cells[""] = [next((mark for limit, mark in _THRESHOLDS if p < limit), "") for p in table["p_value"]]
    return cells


def _omission(table: pd.DataFrame, shown: pd.DataFrame) -> str:
    return f"... and {len(table) - len(shown):,} more rows" if len(shown) < len(table) else ""


def as_text(title: str, table: pd.DataFrame) -> list[str]:
    shown, columns = leading_rows(table, _MOST_ROWS), []
    for name, cells in _cells(shown).items():
        width = max(map(len, [name, *cells]))
        style = f">{width + 1}" if name in NUMBERS else f"<{width}"
        columns.append([format(cell, style) for cell in [name, *cells]])
    header, *lines = ("  ".join(row) for row in np.array(columns, object).T)
    lines = [title, header, "-" * len(header), *lines, _omission(table, shown)]
    return [line.rstrip() for line in lines if line]


def as_html(title: str, table: pd.DataFrame) -> str:
    shown = leading_rows(table, _MOST_ROWS)
    body = pd.DataFrame(_cells(shown)).to_html(index=False, border=0)
    return html_title(title) + inert(body) + html_notes([_omission(table, shown)])


def html_title(title: str) -> str:
    return inert(f"<p><strong>{escape(title)}</strong></p>")


def html_notes(notes: list[str]) -> str:
    lines = "<br>".join(escape(note) for note in notes if note)
    return inert(f"<p><small>{lines}</small></p>") if lines else ""


def text_facts(facts: dict[str, str], margin: str = "") -> list[str]:
    indent = margin + " " * 10
    return [
        textwrap.fill(text, WIDTH, initial_indent=f"{margin}{label + ':':10}", subsequent_indent=indent)
        for label, text in facts.items()
    ]


def html_facts(facts: dict[str, str]) -> str:
    row = '<tr><th style="text-align: left">{}</th><td style="text-align: left">{}</td></tr>'
    rows = "".join(row.format(label, escape(text)) for label, text in facts.items())
    return inert(f"<table>{rows}</table>")


def inert(html: str) -> str:
    """Notebooks would typeset text between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'

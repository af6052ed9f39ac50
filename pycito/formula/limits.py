"""Sizes beyond which a formula is refused, before anything is allocated."""

from pycito.errors import DataError

MAX_LENGTH = 1_000_000  # characters
MAX_NESTING = 50
MAX_PRODUCTS = 250_000  # pairs of terms multiplied while expanding one formula
MAX_COLUMNS = 250_000
MAX_DESIGN_SIZE = 2_000_000_000  # rows times columns
MAX_DEGREE = 25
MAX_KNOTS = 1_000
MAX_REPEATS = 1_000  # values from rep() in a term's setting


def check_design_size(rows: int, columns: int, cause: str) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_DESIGN_SIZE:
        raise DataError(
            f"The design matrix would have {rows:,} rows and {columns:,} columns; the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_DESIGN_SIZE:,} cells. The widest part is {cause}. "
            "Use fewer terms, or embed a factor with many levels: e(column)."
        )

"""The order of a member's rows in each epoch."""

import numpy as np

_ROWS_AHEAD = 2**12
_GROWTH = 8


class Shuffler:
    """An iterator over what `rng.permutation(rows)` would give in each epoch.

    Each call of NumPy's shuffle lets other threads into the interpreter, which costs more than shuffling a
    small table. So one call serves several of the next `ahead` epochs. Within those, nothing else may draw
    from `rng` or read its state before `rewind`.
    """

    def __init__(self, rows: np.ndarray, rng: np.random.Generator, ahead: int) -> None:
        self._rows, self._rng, self._ahead = rows, rng, ahead
        self._unused: list[np.ndarray] = []  # the next one is last
        self._drawn = 0

    def __next__(self) -> np.ndarray:
        if not self._unused:
            # Few at first, since a stack that is stored often would waste them.
            self._drawn = max(1, min(self._drawn * _GROWTH, self._ahead, _ROWS_AHEAD // len(self._rows)))
            if self._drawn > 1:
                self._state = self._rng.bit_generator.state
            self._unused = list(self._draw(self._drawn)[::-1])
        self._ahead -= 1
        return self._unused.pop()

    def rewind(self) -> None:
        """Leave `rng` as if only the orders given so far had been drawn."""
        if self._unused:
            self._rng.bit_generator.state = self._state
            self._draw(self._drawn - len(self._unused))
        self._unused, self._drawn = [], 0

    def _draw(self, epochs: int) -> np.ndarray:
        orders = np.empty((epochs, len(self._rows)), np.intp)  # NumPy shuffles this type fastest
        orders[...] = self._rows
        return self._rng.permuted(orders, axis=1, out=orders)

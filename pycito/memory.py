"""The two sizes by which long work is cut into runs of rows or members."""

CACHE_CELLS = 2**19  # numbers that stay in a core's cache: for what is read again at once
RUN_CELLS = 2**22  # numbers that one run may hold: this bounds memory, whatever the size of the data


def runs(length: int, step: int) -> list[slice]:
    """Slices of at most `step` positions, and of at least one."""
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]

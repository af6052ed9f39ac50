"""Which responses can share an axis."""

from pycito.families import Family, heads_of
from pycito.families.location import Quantiles
from pycito.inference.ranges import response_range


def units_of(family: Family, scale: str) -> dict[str, str]:
    """A label for each output on `scale`. Classes, shares, and the quantiles of one column have the same."""
    names = family.link_names if scale == "link" else family.response_names
    units = {name: name for name in names}
    for head in heads_of(family):
        loss, outputs = head.family, names[head.outputs if scale == "link" else head.responses]
        if loss.classes is not None or response_range(loss) == (0, 1):
            units |= dict.fromkeys(outputs, head.name or ("link" if scale == "link" else "probability"))
        elif isinstance(loss, Quantiles):
            units |= {name: name.rpartition("_q")[0] for name in outputs}
    return units

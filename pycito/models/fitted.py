"""All that the three kinds of model have in common."""

from pycito.models.display import Display
from pycito.models.fronts import Fronts
from pycito.models.intervals import Intervals
from pycito.models.plots import Plots
from pycito.models.saving import Saving


class Fitted(Plots, Intervals, Fronts, Saving, Display):
    """A stack of trained networks, the members. A single fit is a stack of one."""

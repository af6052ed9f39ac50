"""The trade-offs of a model with several objectives."""

from pycito.families import Joint
from pycito.models.base import MissingAttributeError, Model
from pycito.report.front import ParetoFront


class Fronts(Model):
    @property
    def pareto_front(self) -> ParetoFront:
        """The best trade-offs between the objectives, with ``to_frame()``, ``plot()`` and ``[entry]``."""
        if not isinstance(self._fit.family, Joint):
            raise MissingAttributeError(
                f"A Pareto front needs several objectives, and this model has the one loss "
                f"{self._fit.family.name!r}. Fit with loss=objectives({{...}})."
            )
        return ParetoFront(self._fit, type(self))

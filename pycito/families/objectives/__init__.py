"""Several losses for one network."""

# Users' pickles name these classes by this module.
from pycito.families.objectives.specs import Annealed, Objective, Objectives

__all__ = ["Annealed", "Objective", "Objectives"]

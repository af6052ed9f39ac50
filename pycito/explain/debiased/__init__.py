"""Effects, bands and intervals of a fit under the recipe, without the networks' shrinkage.

A working model is fitted to the rows: the GLM, the curves and products that the data supports, and the
networks' held-out predictions. docs/uncertainty.md states the method.
"""

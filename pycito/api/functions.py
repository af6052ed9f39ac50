"""Methods as functions, so that an R script ports line by line."""

from pycito.models.dnn import CitoDNN
from pycito.nets.vision import avg_pool, max_pool

predict = CitoDNN.predict
coef = CitoDNN.coef
residuals = CitoDNN.residuals
analyze_training = CitoDNN.analyze_training
continue_training = CitoDNN.continue_training
summary = CitoDNN.summary
plot = CitoDNN.plot
conditional_effects = conditionalEffects = CitoDNN.conditional_effects
ALE = CitoDNN.ale
PDP = CitoDNN.pdp
maxPool = max_pool
avgPool = avg_pool

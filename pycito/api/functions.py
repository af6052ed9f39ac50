"""Methods as functions, so that an R script ports line by line."""

from pycito.api.keywords import as_function
from pycito.models.dnn import CitoDNN
from pycito.nets.vision import avg_pool, max_pool

predict = as_function("predict", CitoDNN.predict, "device", "batchsize", defaults={"type": "link"})
coef = as_function("coef", CitoDNN.coef)
residuals = as_function("residuals", CitoDNN.residuals)
analyze_training = as_function("analyze_training", CitoDNN.analyze_training)
continue_training = as_function(
    "continue_training", CitoDNN.continue_training, parallel="Write bootstrap_parallel=."
)
summary = as_function(
    "summary", CitoDNN.summary, "device", adjust_se="Leave it out: standard errors need no adjustment here."
)
plot = as_function(
    "plot",
    CitoDNN.plot,
    "node_size",
    "scale_edges",
    which_model="Write model.models[k].plot('arch'), with k counted from 0.",
)
conditional_effects = conditionalEffects = as_function(
    "conditional_effects",
    CitoDNN.conditional_effects,
    "device",
    "batchsize",
    indices="Select from the result's to_frame().",
    subsample="Pass a sample, such as data=table.sample(frac=0.1).",
    return_vars="Each row's effects are the result's values.",
)
ALE = as_function("ALE", CitoDNN.ale, "plot", "parallel")
PDP = as_function("PDP", CitoDNN.pdp, "plot", "parallel")
maxPool = max_pool
avgPool = avg_pool

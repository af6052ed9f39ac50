"""Methods as functions, so that an R script ports line by line."""

from pycito.models.dnn import CitoDNN

predict = CitoDNN.predict
coef = CitoDNN.coef
residuals = CitoDNN.residuals
analyze_training = CitoDNN.analyze_training
continue_training = CitoDNN.continue_training

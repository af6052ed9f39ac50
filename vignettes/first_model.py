"""Fit, summarise and predict, on a table that plotly ships."""

import plotly.data

from pycito import dnn

tips = plotly.data.tips()
model = dnn("tip ~ total_bill + size + smoker", data=tips, seed=1)
print(model.summary())
print(model.predict_interval(tips.head(3), kind="prediction", level=0.9))

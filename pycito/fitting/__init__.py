"""From a call's data and options to a fit, and to the job that trains it."""

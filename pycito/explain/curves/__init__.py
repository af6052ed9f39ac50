"""How the prediction changes along a variable: ALE, partial dependence and ICE."""

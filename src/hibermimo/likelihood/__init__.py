"""The likelihood in Python: kernels, quadrature, derivatives and probabilities."""

"""The tables that are computed from a fit: effects, curves, classes and predictive checks."""

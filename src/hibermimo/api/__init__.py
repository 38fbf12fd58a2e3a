"""The Python interface: `fit`, `compare`, `load` and the `Fit` facade."""

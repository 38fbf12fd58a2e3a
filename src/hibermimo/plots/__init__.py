"""Matplotlib figures of result tables, for the paper and for `Fit.plot`."""

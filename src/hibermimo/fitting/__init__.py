"""Run an engine, check convergence and identification, and store the `FitResult`."""

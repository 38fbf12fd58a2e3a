"""Predicted probabilities and their averages, simulated outcomes, WAIC and PSIS-LOO."""

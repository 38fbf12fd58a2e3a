"""A model's structure: its terms, parameter layout, priors and validation."""

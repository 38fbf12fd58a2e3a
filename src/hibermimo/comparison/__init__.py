"""Model comparison: the ranking, cross-validation, baselines and likelihood ratio tests."""

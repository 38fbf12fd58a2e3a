"""The study file's schema, loading and validation, and the formula parser."""

"""The error rate of every inferential output under every data design, on simulated data.

To add a row, write a function in outputs.py, enter it in `OUTPUTS`, and list it in a family.
To add a column, write a function in designs.py and enter it in `DESIGNS`.
docs/validation.md has the method.
"""

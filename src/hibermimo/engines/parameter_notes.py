"""The values of the `note` column in estimates.csv."""

PRIOR_ONLY = "set by the prior"
NEAR_ZERO = "may be zero"
# For likelihood fits. A parameter with one of these notes has no standard error.
AT_ZERO = "at zero"
AT_ONE = "at its limit"  # of a correlation
FEW_CLUSTERS = "too few clusters"
SEPARATION = "separation"
UNBOUNDED = "unbounded"
UNDETERMINED = "not determined"

"""What Suryaningtyas et al. (2021) report, besides Table 3's coefficients."""

WAIC = {"bbmarm": 2392.3, "hibermimo": 1218.9}  # Table 5
BBMARM_WEIGHTS = (0.704, 0.296)  # Eq. 17
BBMARM_TERMS = 35
HIBERMIMO_SHAPE = (27, 9)  # varying terms, and gammas for each
# Table 2 prints five terms: each one's position, and its mean in the two components.
TABLE_2 = {
    0: (0.983, 0.995),
    1: (0.040, 0.025),
    2: (0.025, -0.026),
    33: (0.176, 0.018),
    34: (0.095, -0.016),
}
BBMARM_SIGNIFICANT = ("X2", "X5", "X6", "X7", "X8", "X10", "X11", "X12", "W6", "W8")
HIBERMIMO_NOT_SIGNIFICANT = ("X12", "X13")
MEDIAN_SD = 0.0195  # of the 216 posterior sds in Table 3
COMPLIANCE = 0.9
MAX_DEPENDENCE_FACTOR = 5  # Raftery and Lewis's factor

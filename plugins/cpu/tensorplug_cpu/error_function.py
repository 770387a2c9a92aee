"""The float32 form of erfc that both sets of kernels use, as GELU is made of it.

erfc(|x|) = t exp(P(t) - x²), where t = 2 / (2 + |x|). Rounding x² would cost the far tail two
digits, so |x| is split into a coarse part, whose square is exact, and the rest.
"""

ERFC_VANISHES = 11.0
COARSE_STEP = 1 / 64
# P, lowest power first: a least-squares fit, good to 4e-7 relative wherever erfc is not zero.
ERFC_FIT = (
    -1.26526084,
    0.994217478,
    0.430004665,
    -0.198736211,
    0.762537064,
    -1.64959155,
    1.35817365,
    -0.498224529,
    0.0668800495,
)

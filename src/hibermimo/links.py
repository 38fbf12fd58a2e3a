"""The link functions and their properties.

A link's log probabilities of a success and of a failure must both be concave in the linear
predictor. The quadrature assumes one mode, and the finite differences clip a negative information
to zero. To add a link:

1. Add its name to `Link`, a code and an entry of `LINKS`, all in this file.
2. Add its branch to `compute_log_probability` in likelihood/kernels.py. Derivatives fall back to
   finite differences; a branch in `compute_row_derivatives` makes them exact.
3. Add its branch to `compute_row_log_likelihood` in stan/functions/links.stan, and raise the
   upper bound of `link` in the Stan programs' data.
4. Regenerate config/study.schema.json, with the command at the end of config/README.md.
5. Add its inverse to `apply_inverse_link` in tests/grouped.py, the kernels' reference.
"""

import math
from dataclasses import dataclass
from string import Template
from typing import Literal

type Link = Literal["logit", "probit", "cloglog", "glogit"]

# The codes that the Numba kernels and the Stan programs branch on, in the order of `LINKS`.
LOGIT, PROBIT, CLOGLOG, GLOGIT = 1, 2, 3, 4


@dataclass(frozen=True)
class LinkFunction:
    """The properties of one link function."""

    code: int
    adjective: str  # as in "logistic regression"
    equation: Template  # in LaTeX, with the placeholders $probability and $predictor
    # The variance of the distribution whose distribution function is the inverse link, for the
    # intraclass correlation. If shape parameters change it, give None and extend
    # `compute_latent_variance` in answers/components.py, which takes None to mean the glogit.
    latent_variance: float | None
    # The approximate change in the linear predictor that matches a change of 1 in the log odds.
    # It scales the steps along a flat direction of the likelihood, in engines/ml/axes.py.
    predictor_scale: float
    # The largest quadrature step, on the linear predictor's scale, that resolves the likelihood of
    # a group whose outcomes are all successes or all failures.
    max_quadrature_step: float
    # A bound on one trial's information about the linear predictor, near a mode.
    max_trial_information: float
    shape_names: tuple[str, ...] = ()
    citation: str | None = None  # a key of the bibliography

    @property
    def fixed_shape_code(self) -> int:
        """The code of the link to which this one reduces when its shape parameters are 1."""
        return LOGIT if self.shape_names else self.code


LINKS: dict[Link, LinkFunction] = {
    "logit": LinkFunction(
        code=LOGIT,
        adjective="logistic",
        equation=Template(r"\operatorname{logit}($probability) &= $predictor"),
        latent_variance=math.pi**2 / 3,
        predictor_scale=1.0,
        max_quadrature_step=0.5,
        max_trial_information=0.25,
    ),
    "probit": LinkFunction(
        code=PROBIT,
        adjective="probit",
        equation=Template(r"\Phi^{-1}($probability) &= $predictor"),
        latent_variance=1.0,
        predictor_scale=0.55,
        max_quadrature_step=0.25,
        max_trial_information=1.0,
    ),
    "cloglog": LinkFunction(
        code=CLOGLOG,
        adjective="complementary log-log",
        equation=Template(r"\log(-\log(1 - $probability)) &= $predictor"),
        latent_variance=math.pi**2 / 6,
        predictor_scale=0.55,
        max_quadrature_step=0.15,
        max_trial_information=1.0,
    ),
    "glogit": LinkFunction(
        code=GLOGIT,
        adjective="generalised logistic",
        equation=Template(
            r"$probability &= \left(1 - (1 + e^{\eta})^{-\lambda}\right)^{\alpha}, "
            r"\quad \eta = $predictor"
        ),
        latent_variance=None,
        predictor_scale=0.55,
        max_quadrature_step=0.3,
        max_trial_information=0.25,
        shape_names=("alpha", "lambda"),
        citation="prasetyo2020",
    ),
}
LINKS_BY_CODE = {link.code: link for link in LINKS.values()}

"""Evaluate a Stan program's log density and gradient at single points."""

from functools import cache

import cmdstanpy
import numpy as np

from hibermimo.engines.stan.base_program import StanProgram
from hibermimo.engines.stan.compilation import ensure_executable
from hibermimo.model.parameters import Parameters


@cache
def load_stan_model(source):
    return cmdstanpy.CmdStanModel(exe_file=ensure_executable(source))


class ProgramEvaluator:
    """A compiled program with its data. A point maps the names of Stan variables to values."""

    def __init__(self, program: StanProgram, output_directory):
        self.program, self.data = program, program.build_data()
        self._stan, self._output_directory = load_stan_model(program.source), output_directory

    def draw_points(self, count=1):
        """Return points whose raw parameters are uniform on (-1, 1)."""
        variables = self._stan.sample(
            self.data, chains=count, iter_sampling=1, fixed_param=True, adapt_engaged=False, seed=3,
            inits=1, sig_figs=17, show_progress=False, output_dir=self._output_directory,
        ).stan_variables()  # fmt: skip
        return [{name: draws[i] for name, draws in variables.items()} for i in range(count)]

    def convert_point(self, point) -> Parameters:
        """Return `point` as one draw of the model's parameters."""
        outputs = self.program.outputs
        draws = {name: np.ravel(point.get(name, []), order="F")[None] for name in outputs}
        return self.program.extract_parameters(draws, np.random.default_rng(0))

    def compute_log_density(self, point):
        """Return Stan's log density at `point`, without the Jacobian."""
        value = self._stan.log_prob(point, self.data, jacobian=False, sig_figs=17)["lp__"].item()
        assert np.isfinite(value)
        return value

    def check_gradient(self):
        """Assert that the gradient equals finite differences at a point, and return its length."""
        table = self._stan.diagnose(data=self.data, require_gradients_ok=False, sig_figs=12)
        np.testing.assert_allclose(
            table["model"], table["finite_diff"], rtol=1e-4, atol=1e-4, equal_nan=False
        )
        return len(table)

"""Running CmdStan's chains, and reading their output."""

from dataclasses import replace

import numpy as np
import pytest
from simulation import build_test_model, simulate_mixture_table

from hibermimo.engines.stan.row_program import RowProgram
from hibermimo.engines.stan.sampler import SamplingJob, run_hmc_chains, run_nuts_chains, run_sampler
from hibermimo.errors import ToolError
from hibermimo.study.models import Sampler


@pytest.fixture(scope="module")
def job():
    program = RowProgram(
        *build_test_model(simulate_mixture_table(50, 2), predictors="x"), np.random.default_rng(1)
    )
    settings = Sampler(chains=2, warmup=100, draws=100)
    return SamplingJob(
        program.source, program.build_data(), program.outputs, run_nuts_chains, settings, 1, 1
    )


@pytest.mark.parametrize("algorithm", [run_nuts_chains, run_hmc_chains])
def test_each_algorithm_returns_draws_and_statistics(job, algorithm):
    chains = run_sampler(replace(job, algorithm=algorithm))
    assert chains.draws["population"].shape == (200, 2)
    assert chains.statistics["diverging"].shape == (2, 100)
    assert ("tree_depth" in chains.statistics) == (algorithm is run_nuts_chains)


@pytest.mark.parametrize("algorithm", [run_nuts_chains, run_hmc_chains])
def test_a_failed_chain_is_reported(job, algorithm):
    with pytest.raises(ToolError, match=r"(?s)a chain of model stopped.*row_count"):
        run_sampler(replace(job, algorithm=algorithm, data={**job.data, "row_count": 0}))


def test_a_truncated_output_file_is_reported(job):
    def run_and_truncate(*arguments):
        files = run_nuts_chains(*arguments)
        files[1].write_text("".join(files[1].read_text().splitlines(keepends=True)[:-20]))
        return files

    with pytest.raises(ToolError, match=r"is truncated\. Check the free space"):
        run_sampler(replace(job, algorithm=run_and_truncate))

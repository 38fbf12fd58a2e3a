"""CPU seconds of each stage, and peak memory, on simulated tables of three sizes.

`python -m benchmarks.scale ROWS GROUPS` prints one line. The model has two known components, 27
terms and a varying intercept. Its short chains are repeated, with a little noise, to 4,000 draws.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cmdstanpy import write_stan_json

from benchmarks.sampling import APPLICANT, DISTRICT, KNOWN
from hibermimo.answers.context import AnswerContext, FittedRows
from hibermimo.api.queries import predict_table
from hibermimo.data.prepare import read_dataset
from hibermimo.data.source import SourceTables
from hibermimo.engines.stan.compilation import ensure_executable
from hibermimo.engines.stan.row_program import RowProgram
from hibermimo.engines.stan.sampler import SamplingJob, run_nuts_chains, run_sampler
from hibermimo.engines.timing import CpuTimer
from hibermimo.examples.scholarship.tables import simulate
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.fitting.estimates import summarise_posterior
from hibermimo.fitting.membership import summarise_membership
from hibermimo.fitting.record import FitRecord
from hibermimo.fitting.result import FitResult
from hibermimo.model.build import build_model
from hibermimo.prediction.scores import compute_pointwise_scores
from hibermimo.study.models import Sampler
from hibermimo.study.schema import Study

MODEL = {"predictors": APPLICANT, "varying": "intercept", "group_predictors": DISTRICT} | KNOWN
CHAINS, DRAWS, SHORT_CHAIN_LENGTH = 4, 4000, 100


def measure_stages(rows, groups, directory):
    """Return the CPU seconds of each stage and the peak memory, by name."""
    simulated, seconds = simulate(rows, groups, spread=0.5), {}
    simulated.applicants.merge(simulated.districts).to_csv(directory / "rows.csv", index=False)
    data = {"rows": directory / "rows.csv", "outcome": "accepted", "group": "district"}
    study = Study(title="Simulated", data=data, models={"m": MODEL})

    def run_timed(name, function):
        timer = CpuTimer()
        with timer.measure_block():
            result = function()
        seconds[name] = timer.seconds
        return result

    dataset = run_timed("read", lambda: read_dataset(study))
    model, design = run_timed(
        "encode", lambda: build_model("m", study.models["m"], dataset, study.data)
    )
    rng = np.random.default_rng(1)
    program = RowProgram(model, design, rng)
    ensure_executable(program.source)
    data = run_timed("approximate", program.build_data)
    settings = Sampler(chains=2, warmup=SHORT_CHAIN_LENGTH, draws=SHORT_CHAIN_LENGTH)
    chains = run_sampler(
        SamplingJob(program.source, data, program.outputs, run_nuts_chains, settings, 1, 1)
    )
    seconds["steps an iteration"] = chains.statistics["n_steps"].mean()
    seconds["1,000 gradients"] = measure_gradient_seconds(program, data, directory)

    draw_indices = rng.integers(2 * SHORT_CHAIN_LENGTH, size=DRAWS)
    draws = {name: values[draw_indices] for name, values in chains.draws.items()}
    draws = {k: v + 0.1 * v.std(axis=0) * rng.normal(size=v.shape) for k, v in draws.items()}
    parameters = program.extract_parameters(draws, rng)
    estimates = run_timed(
        "summarise", lambda: summarise_posterior(model, parameters, design, CHAINS)
    )
    facts = {"method": "nuts", "rows": rows, "groups": groups, "chains": CHAINS}
    record = FitRecord(status="ok", warnings=[], identified=True, **facts)
    membership = summarise_membership(model, parameters, design).table
    fit = FitResult(
        model,
        record,
        ParameterDraws.from_posterior(model, parameters),
        estimates,
        membership,
        chains.statistics,
    )
    run_timed("diagnose", lambda: fit.diagnostics)
    run_timed("score", lambda: compute_pointwise_scores(model, parameters, design, study.compare))
    run_timed("predict", lambda: predict_table(fit, None, dataset.rows))
    fitted = FittedRows(dataset, design, 1, "summed", SourceTables.from_data_spec(study.data))
    run_timed("answers", AnswerContext(fit, fitted).get_tables)
    return seconds | {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def measure_gradient_seconds(program, data, directory):
    """Return the CPU seconds of 1,100 leapfrog steps minus those of 100."""
    write_stan_json(str(directory / "data.json"), data)
    timers = [CpuTimer(), CpuTimer()]
    for timer, iterations in zip(timers, (1, 11), strict=True):
        arguments = (
            f"init=0.1 data file=data.json method=sample num_warmup=0 num_samples={iterations} "
            "adapt engaged=0 algorithm=hmc stepsize=0.001 engine=static int_time=0.1"
        )
        with timer.measure_block():
            command = [ensure_executable(program.source), *arguments.split()]
            subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return timers[1].seconds - timers[0].seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measurements = measure_stages(*map(int, sys.argv[1:]), Path(scratch))
    print(*(f"{name} {value:.3g}" for name, value in measurements.items()), sep="; ")

"""Run a compiled program's chains through CmdStan, and read their draws."""

import logging
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.engines.stan.compilation import ensure_executable
from hibermimo.errors import ToolError
from hibermimo.study.models import Sampler

log = logging.getLogger(__name__)

_LOG_INTERVAL_SECONDS = 10
_PROGRESS_BAR_INTERVAL_SECONDS = 0.5
_DATA_FILE = "data.json"
# CmdStan's columns of sampler statistics, and ArviZ's names for them.
_STATISTIC_NAMES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}
# A quarter period of a standard normal's orbit, after which a draw is independent of the last one.
DEFAULT_INTEGRATION_TIME = np.pi / 2

# Runs a job's chains with a compiled program in a working directory, and returns their CSV files.
type SamplingAlgorithm = Callable[[SamplingJob, Path, Path], list[Path]]


@dataclass(frozen=True)
class SamplingJob:
    """Everything that determines one run of all the chains."""

    source: Path  # the Stan program
    data: Mapping[str, object]
    outputs: Sequence[str]  # the Stan variables whose draws are read
    algorithm: SamplingAlgorithm  # `run_nuts_chains` or `run_hmc_chains`
    settings: Sampler
    seed: int
    cores: int
    start_radius: float = 2.0  # chains start uniformly within this of zero, in Stan's coordinates
    is_near_standard_normal: bool = True  # whether the posterior is, in those coordinates
    dense_metric: bool = False
    name: str = "model"  # for messages

    @property
    def metric(self) -> Literal["dense_e", "diag_e"]:
        return "dense_e" if self.dense_metric else "diag_e"


@dataclass(frozen=True)
class Chains:
    """The draws after warm-up."""

    draws: dict[str, Floats]  # (chain and draw, element), by Stan variable
    statistics: dict[str, Floats]  # (chain, draw), under ArviZ's names


def run_sampler(job: SamplingJob) -> Chains:
    """Compile the job's program if it is not cached, run its chains, and read their draws."""
    import cmdstanpy

    program = ensure_executable(job.source)
    with tempfile.TemporaryDirectory(prefix="hibermimo-") as temporary_directory:
        directory = Path(temporary_directory)
        cmdstanpy.write_stan_json(str(directory / _DATA_FILE), job.data)
        with _report_progress(job, directory):
            csv_files = job.algorithm(job, program, directory)
        return _read_chains(csv_files, job.outputs)


def run_nuts_chains(job: SamplingJob, program: Path, directory: Path) -> list[Path]:
    """Run the no-U-turn sampler through cmdstanpy, and return each chain's CSV file."""
    import cmdstanpy

    initial_buffer, first_window, final_buffer = _compute_warmup_schedule(job)
    try:
        with cmdstanpy.disable_logging():
            fit = cmdstanpy.CmdStanModel(exe_file=program).sample(
                directory / _DATA_FILE,
                chains=job.settings.chains,
                parallel_chains=min(job.cores, job.settings.chains),
                seed=job.seed,
                inits=job.start_radius,
                iter_warmup=job.settings.warmup,
                iter_sampling=job.settings.draws,
                metric=job.metric,
                adapt_delta=job.settings.adapt_delta,
                adapt_init_phase=initial_buffer,
                adapt_metric_window=first_window,
                adapt_step_size=final_buffer,
                output_dir=directory,
                show_progress=False,
                # cmdstanpy buffers the console, so progress appears only if the output is frequent.
                refresh=1,
            )
    except (RuntimeError, ValueError) as error:
        raise ToolError(f"a chain of {job.name} stopped: {error}") from None
    return [Path(file) for file in fit.csv_files]


def run_hmc_chains(job: SamplingJob, program: Path, directory: Path) -> list[Path]:
    """Run HMC with a fixed integration time, and return each chain's CSV file.

    cmdstanpy has no option for CmdStan's static engine, so the program is called directly.
    """
    settings = job.settings
    initial_buffer, first_window, final_buffer = _compute_warmup_schedule(job)

    def run_chain(chain_id: int) -> Path:
        arguments = (
            f"id={chain_id} random seed={job.seed} init={job.start_radius} data file={_DATA_FILE} "
            f"output file={chain_id}.csv refresh=10 method=sample num_samples={settings.draws} "
            f"num_warmup={settings.warmup} adapt delta={settings.adapt_delta} "
            f"init_buffer={initial_buffer} window={first_window} term_buffer={final_buffer} "
            f"algorithm=hmc metric={job.metric} stepsize_jitter=0.2 "
            f"engine=static int_time={settings.integration_time or DEFAULT_INTEGRATION_TIME}"
        )
        command = [str(program), *arguments.split()]
        console_file = directory / f"stdout_{chain_id}.txt"
        with console_file.open("w") as stream:
            process = subprocess.run(
                command, cwd=directory, stdout=stream, stderr=stream, check=False
            )
        if process.returncode:
            raise ToolError(f"a chain of {job.name} stopped: {console_file.read_text()[-2000:]}")
        return directory / f"{chain_id}.csv"

    with ThreadPoolExecutor(job.cores) as pool:
        return list(pool.map(run_chain, range(1, settings.chains + 1)))


def _compute_warmup_schedule(job: SamplingJob) -> tuple[int, int, int]:
    """Return the iteration counts of the initial buffer, first metric window and final buffer.

    A posterior that is near standard normal does best with a few long windows. Any other needs a
    first estimate of the metric early, since every iteration before it takes hundreds of steps.
    """
    warmup = job.settings.warmup
    initial_buffer, final_buffer = warmup // 10, warmup // 5
    if not job.is_near_standard_normal:
        return 10, 15, final_buffer
    first_window = (warmup - initial_buffer - final_buffer) // (1 if warmup < 500 else 3)
    return initial_buffer, first_window, final_buffer


@contextmanager
def _report_progress(job: SamplingJob, directory: Path) -> Iterator[None]:
    """Report the iteration count: to the log if it is enabled, else as an interactive bar."""
    from tqdm import tqdm

    finished, settings = threading.Event(), job.settings
    total = settings.chains * (settings.warmup + settings.draws)
    is_interactive = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    shows_bar = is_interactive and not log.isEnabledFor(logging.INFO)
    interval = _PROGRESS_BAR_INTERVAL_SECONDS if shows_bar else _LOG_INTERVAL_SECONDS

    def poll_chains() -> None:
        with tqdm(total=total, desc="Sampling", leave=False, disable=not shows_bar) as bar:
            while not finished.wait(interval):
                completed = sum(map(_read_iteration_count, directory.glob("*stdout*.txt")))
                bar.update(completed - bar.n)
                log.info("%s: %d%% of %d iterations", job.name, 100 * completed // total, total)

    thread = threading.Thread(target=poll_chains, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _read_iteration_count(console_file: Path) -> int:
    """Return the last iteration that a chain has printed, or 0 if it has printed none."""
    iterations = re.findall(r"Iteration: +(\d+) /", console_file.read_text(errors="replace"))
    return max(map(int, iterations), default=0)


def _read_chains(csv_files: Sequence[Path], outputs: Sequence[str]) -> Chains:
    """Read the variables `outputs` and the sampler's statistics from each chain's CSV file."""
    with csv_files[0].open() as stream:
        header = next(line for line in stream if not line.startswith("#")).strip().split(",")
    variables = np.array([name.split(".")[0] for name in header])
    columns = np.flatnonzero(np.isin(variables, [*outputs, *_STATISTIC_NAMES]))
    values = np.stack([_read_columns(file, columns.tolist()) for file in csv_files])
    variables, pooled = variables[columns], values.reshape(-1, len(columns))
    statistics = {
        name: values[:, :, variables == column][:, :, 0]
        for column, name in _STATISTIC_NAMES.items()
        if column in header
    }
    # Static HMC flags no divergence. An acceptance rate that underflows means an error in the
    # energy of over 700, which is near the 1,000 at which NUTS reports one.
    statistics.setdefault("diverging", 1.0 * (statistics["acceptance_rate"] == 0))
    return Chains({name: pooled[:, variables == name] for name in outputs}, statistics)


def _read_columns(csv_file: Path, columns: list[int]) -> Floats:
    """Return (draw, column) of one chain. Raise `ToolError` if `csv_file` is truncated."""
    # CmdStan reports no error when the disk is full. A complete file ends with its timings.
    with csv_file.open("rb") as stream:
        stream.seek(max(csv_file.stat().st_size - 500, 0))
        if b"seconds (Total)" not in stream.read():
            raise ToolError(
                f"a chain's output file {csv_file.name} is truncated. "
                f"Check the free space in {csv_file.parent.parent}."
            )
    with csv_file.open() as stream:
        lines = (line for line in stream if not line.startswith("#"))
        return np.loadtxt(lines, delimiter=",", skiprows=1, usecols=columns, ndmin=2)

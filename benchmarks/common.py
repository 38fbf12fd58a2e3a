"""What every benchmark needs: the peers' environment, the tables and the form of a result."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from hibermimo.toolchain import build_tool_environment

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
PEER_DIRECTORY = BENCHMARK_DIRECTORY / "peers"
ENVIRONMENT = Path(os.environ.get("HIBERMIMO_PEERS", BENCHMARK_DIRECTORY.parent / ".conda-bench"))
ONE_THREAD = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}


@dataclass(frozen=True)
class Measurement:
    """One tool on one case. Each tool's `values` estimate the same quantities."""

    speed: float  # higher is faster
    shown: float  # the measure as the table prints it
    values: list[float]
    errors: list[float]  # how far each value may be off: a Monte Carlo error, or a tolerance


def run_peer(script: str, *arguments: object, environment: Path = ENVIRONMENT) -> str:
    """Run a peer's R or Python script on one thread, and return its standard output."""
    program = environment / "bin" / ("Rscript" if script.endswith(".R") else "python")
    quarto_environment = build_tool_environment()
    path = os.pathsep.join([str(program.parent), quarto_environment["PATH"]])
    return subprocess.run(
        [program, PEER_DIRECTORY / script, *map(str, arguments)],
        env=quarto_environment | ONE_THREAD | {"PATH": path},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout

"""CPU seconds of four likelihood fits in Python and through `hibermimo run`, on simulated rows.

`python -m benchmarks.overhead` prints one line, of the medians of five fresh processes.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from grouped import simulate_grouped_table

from hibermimo.engines.timing import get_cpu_seconds

ROUND_COUNT = 5
COLUMNS = {"outcome": "y", "group": "g"}
CLASSES = {"components": 2, "membership": {"per": "group"}}
MODELS = {
    name: {"predictors": "x + job + w", "method": "ml"} | keys
    for name, keys in {
        "logistic": {},
        "multilevel": {"varying": "intercept"},
        "classes": CLASSES,
        "multilevel-classes": CLASSES | {"varying": "intercept"},
    }.items()
}
FITTING = f"""
import hibermimo, pandas
frame = pandas.read_csv("rows.csv")
fits = {{name: hibermimo.fit(frame, **{COLUMNS}, **keys) for name, keys in {MODELS}.items()}}
hibermimo.compare(fits)
"""
RUN = ["-m", "hibermimo", "run", "study.yaml"]
INTERFACES = {
    "fit and compare": ["-c", FITTING],
    "and save": ["-c", FITTING + "for name, fit in fits.items(): fit.save(name)"],
    "run --no-paper": [*RUN, "--no-paper"],
    "run": RUN,
}


def measure_cpu_seconds(arguments):
    """Return the CPU seconds of one Python process with these arguments."""
    with tempfile.TemporaryDirectory() as directory:
        simulate_grouped_table(280, sizes=(10, 11)).to_csv(Path(directory, "rows.csv"), index=False)
        study = {"data": COLUMNS | {"rows": "rows.csv"}, "models": MODELS}
        Path(directory, "study.yaml").write_text(json.dumps(study))
        start_time = get_cpu_seconds()
        subprocess.run([sys.executable, *arguments], cwd=directory, check=True, capture_output=True)
        return get_cpu_seconds() - start_time


if __name__ == "__main__":
    measure_cpu_seconds(INTERFACES["and save"])  # which fills Numba's cache
    # Interleaved, so that a change in the machine's speed affects every interface alike.
    rounds = [
        {name: measure_cpu_seconds(arguments) for name, arguments in INTERFACES.items()}
        for _ in range(ROUND_COUNT)
    ]
    medians = {name: statistics.median(times[name] for times in rounds) for name in INTERFACES}
    print(*(f"{name} {value:.1f}" for name, value in medians.items()), sep="; ")

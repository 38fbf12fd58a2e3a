import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

REFERENCE = Path(__file__).parents[1] / "reference" / "coda"


@dataclass(frozen=True)
class Reference:
    """Simulated chains, and R's diagnostics of them."""

    draws: np.ndarray
    names: list[str]
    results: dict

    def get_column(self, rows, field=None):
        cells = [rows[name] if field is None else rows[name][field] for name in self.names]
        return np.array([np.nan if cell == "NA" else float(cell) for cell in cells])

    def get_pooled(self, call, field=None):
        return self.get_column(self.results[call]["value"], field)

    def get_per_chain(self, call, field=None):
        chains = self.results["per_chain"]
        return np.array([self.get_column(chain[call]["value"], field) for chain in chains])


@pytest.fixture(scope="session", params=["2x1001", "3x1500", "3x5000"])
def reference(request):
    results = json.loads((REFERENCE / f"chains_{request.param}.json").read_text())
    frame = pd.read_csv(REFERENCE / results["data"])
    frame = frame.drop(columns=["chain", "draw"])
    draws = frame.to_numpy(float).reshape(results["chains"], results["draws"], -1)
    draws.setflags(write=False)
    return Reference(draws, list(frame), results)


@pytest.fixture
def rng():
    return np.random.default_rng(1)

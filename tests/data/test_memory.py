import tracemalloc

import numpy as np
import pandas as pd
from simulation import build_test_model


def test_building_a_model_needs_under_four_copies_of_the_matrix():
    rng = np.random.default_rng(1)
    row_count = 24_000
    frame = pd.DataFrame({"y": rng.integers(2, size=row_count), "g": np.arange(row_count) % 8_000})
    frame["job"] = pd.Categorical(rng.integers(200, size=row_count))
    keys = {"varying": "intercept", "method": "ml"}
    build_test_model(
        frame.head(600).assign(g=frame.g % 20), predictors="1", **keys
    )  # imports, untraced
    tracemalloc.start()
    _, design = build_test_model(frame, predictors="job", **keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert design.x.shape == (row_count, 200)
    assert design.x.nbytes < peak < 4 * design.x.nbytes

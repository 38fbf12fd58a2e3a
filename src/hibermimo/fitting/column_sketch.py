"""A random projection of a fit's columns, which shows whether another fit's lie in their span.

Projecting onto more dimensions than a matrix has columns keeps its linear dependencies, with
probability 1. The projection is Gaussian and seeded by the outcomes. To anyone who lacks those, it
is a sample of normal vectors whose covariance is the columns' cross-products, and shows no row.
"""

import hashlib
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.fitting.boundary_information import compute_boundary_information
from hibermimo.fitting.result import FitResult
from hibermimo.model.linear_predictor import build_effect_design, build_fixed_design
from hibermimo.model.structure import Model
from hibermimo.threads import limit_to_one_thread

_MAX_SAVED_DIMENSION_COUNT = 128
_MIN_ROWS_PER_DIMENSION = 4  # so that a saved sketch cannot be solved for the rows
_SPARE_DIMENSION_COUNT = 8  # in which a column outside the span leaves its residual
_BLOCK_SIZE = 8  # dimensions with one seed, so that a smaller sketch is a prefix of a larger one


class ColumnSketch(BaseModel):
    """What a likelihood-ratio test needs of the rows. The arrays are by (dimension, column)."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    dimension_count: int
    matrices: dict[str, bytes]  # `fixed`, `offset`, `membership` and `effects`, as float64
    factor_digests: list[str]  # by random term: of which rows share a level
    class_digest: str  # of the known labels, and of which rows share a component
    is_fully_labelled: bool
    boundary_information: list[list[float]] | None = None  # see `compute_boundary_information`

    @classmethod
    def from_fit(cls, result: FitResult, design: Design, dimension_count: int) -> Self:
        """Return the sketch of a likelihood fit's columns, with its `boundary_information`."""
        sketch = cls.from_design(result.model, design, dimension_count)
        with limit_to_one_thread():
            information = compute_boundary_information(result, design)
        sketch.boundary_information = None if information is None else information.tolist()
        return sketch

    @classmethod
    def from_design(cls, model: Model, design: Design, dimension_count: int) -> Self:
        """Project the standardised columns of `design`."""
        outcomes = np.stack([design.successes, design.trials]).astype("<i8")
        # Prefixed, since the fingerprint publishes the plain digest of the outcomes.
        key = hashlib.sha256(b"sketch" + outcomes.tobytes()).digest()
        with limit_to_one_thread():
            matrices = {
                "fixed": build_fixed_design(model, design),
                "offset": design.offsets.sum(axis=1, keepdims=True),
                "membership": model.m_scaling.standardise_columns(design.m),
                "effects": build_effect_design(model, design),
            }
            projections = _project_matrices(matrices, key, dimension_count)
        units = design.group if model.spec.per_group else np.arange(len(design))
        return cls(
            dimension_count=dimension_count,
            matrices={name: values.astype("<f8").tobytes() for name, values in projections.items()},
            factor_digests=[_hash_codes(key, pd.factorize(codes)[0]) for codes in design.level.T],
            class_digest=_hash_codes(key, np.stack([design.label, pd.factorize(units)[0]])),
            is_fully_labelled=bool((design.label >= 0).all()),
        )

    def get_matrix(self, name: str, dimension_count: int) -> Floats:
        """Return the first `dimension_count` dimensions of one of `matrices`."""
        values = np.frombuffer(self.matrices[name], "<f8")
        return values.reshape(self.dimension_count, -1)[:dimension_count]


def count_required_dimensions(model: Model) -> int:
    """Return the size of a sketch that decides whether a column is in the span of `model`'s."""
    fixed_count = model.layout.coefficient_indices.indices.shape[1]
    return max(fixed_count, len(model.membership_terms)) + _SPARE_DIMENSION_COUNT


def sketch_for_saving(result: FitResult, design: Design) -> ColumnSketch | None:
    """Return the sketch to store with a fit, or None if the fit can enter no test with it."""
    record, model = result.record, result.model
    is_testable = record.log_likelihood is not None and not model.encoder.survey
    dimension_count = min(_MAX_SAVED_DIMENSION_COUNT, len(design) // _MIN_ROWS_PER_DIMENSION)
    if not is_testable or count_required_dimensions(model) > dimension_count:
        return None
    return ColumnSketch.from_fit(result, design, dimension_count)


def _project_matrices(
    matrices: dict[str, Floats], key: bytes, dimension_count: int
) -> dict[str, Floats]:
    """Multiply each (row, column) matrix by the same (dimension, row) Gaussian matrix."""
    row_count = len(matrices["fixed"])
    blocks: dict[str, list[Floats]] = {name: [] for name in matrices}
    for start in range(0, dimension_count, _BLOCK_SIZE):
        rng = np.random.default_rng([int.from_bytes(key), start])
        projection = rng.standard_normal((_BLOCK_SIZE, row_count))
        for name, matrix in matrices.items():
            blocks[name].append(projection @ matrix)
    return {name: np.vstack(parts)[:dimension_count] for name, parts in blocks.items()}


def _hash_codes(key: bytes, codes: Ints) -> str:
    """Return a short keyed digest of `codes`."""
    return hashlib.sha256(key + codes.astype("<i8").tobytes()).hexdigest()[:16]

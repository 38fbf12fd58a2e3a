"""Find the equal rows of a matrix."""

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats, Ints


def encode_distinct_rows(matrix: Floats) -> Ints:
    """Number the distinct rows in order of first appearance. Hashing is faster than sorting."""
    row_codes = np.zeros(len(matrix), dtype=np.int64)
    for column in matrix.T:
        row_codes = pd.factorize(row_codes * len(matrix) + pd.factorize(column)[0])[0]
        if len(matrix) - 1 in row_codes[-1:]:
            break  # every row is distinct already
    return row_codes


def find_distinct_rows(matrix: Floats) -> tuple[Ints, Ints]:
    """Return the index and the inverse that `np.unique(matrix, axis=0)` would, but faster."""
    row_codes = encode_distinct_rows(matrix)
    first_rows = np.unique(row_codes, return_index=True)[1]
    order = np.lexsort(matrix[first_rows].T[::-1])
    return first_rows[order], np.argsort(order)[row_codes]

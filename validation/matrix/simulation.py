"""Run a family under a design, and record what happened to every output in every replicate."""

import time
import zlib

import numpy as np
import pandas as pd

import hibermimo
from validation.matrix.designs import DESIGNS
from validation.matrix.families import FAMILIES
from validation.matrix.outputs import OUTPUTS
from validation.matrix.replicate import FitNotOkError, Replicate

# The `status` of a record.
CORRECT, ERROR, NO_VALUE, NOT_OK, EXCEPTION = "correct", "error", "no value", "not ok", "exception"
_STATUSES = {False: CORRECT, True: ERROR, None: NO_VALUE}


def list_scenarios(families=FAMILIES, designs=DESIGNS):
    """Return the pairs of `families` and `designs` that supply a cell."""
    return [(f, d) for f in families for d in designs if FAMILIES[f].list_outputs(d)]


def run_replicate(family_name, design, number):
    """Return a record for each quantity, or one for an output that gave none."""
    family = FAMILIES[family_name]
    # Seeded by name, so that adding a family or a design changes no other's data.
    rng = np.random.default_rng([zlib.crc32(f"{family_name}/{design}".encode()), number])
    replicate = Replicate(family, DESIGNS[design](family.model, family.person_count, rng), number)
    keys, records = {"design": design, "family": family_name, "replicate": number}, []
    for output in family.list_outputs(design):
        start = time.process_time()
        results = _evaluate_output(OUTPUTS[output], replicate)
        cpu_seconds = (time.process_time() - start) / len(results)
        records += [{"output": output} | keys | r | {"cpu_seconds": cpu_seconds} for r in results]
    return pd.DataFrame(records)


def _evaluate_output(output, replicate):
    """Return at least one record. An exception is recorded, so that the other cells still run."""
    try:
        records = [
            _build_record(_STATUSES[result.is_error], "", result.quantity, result.is_conservative)
            for result in output.evaluate(replicate)
        ]
    except FitNotOkError as error:
        return [_build_record(NOT_OK, str(error))]
    except hibermimo.InputError as error:
        return [_build_record(NO_VALUE, str(error))]
    except Exception as error:
        return [_build_record(EXCEPTION, repr(error))]
    return records or [_build_record(NO_VALUE, "the table is empty")]


def _build_record(status, message, quantity="", is_conservative=False):
    return {
        "quantity": quantity,
        "status": status,
        "is_conservative": is_conservative,
        "message": message,
    }

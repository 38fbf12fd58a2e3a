"""Describe a mixture's classes on columns outside its model."""

import logging

import pandas as pd

from hibermimo.answers.members import read_fitted_units
from hibermimo.answers.profile_inputs import profile_classes
from hibermimo.answers.profiles import PROFILE_COLUMNS
from hibermimo.errors import InputError
from hibermimo.pipeline.context import JobContext
from hibermimo.pipeline.steps.answer import load_answer_context
from hibermimo.spreadsheets import write_csv

log = logging.getLogger(__name__)


def run_profile(job: JobContext) -> None:
    """Write the profile, or an empty table and a warning if the fit cannot give one."""
    name = job.model_name
    context, columns = load_answer_context(job, name), job.study.profiles[name]
    result, rows = context.result, context.rows
    units = read_fitted_units(result.model, rows.source, rows.dataset, columns)
    try:
        if result.status != "ok":
            raise InputError(f"the fit is {result.status}.")
        table = profile_classes(result, context.fingerprint, units, columns, rows.design)
    except InputError as error:
        # The columns were validated before the fit, so the fitted classes are the cause.
        log.warning("%s has no profile: %s", name, error)
        table = pd.DataFrame(columns=PROFILE_COLUMNS)
    write_csv(job.staging.get_profile_path(name), table)

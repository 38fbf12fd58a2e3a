"""Answer one of the study's questions from a stored fit."""

import logging
from collections.abc import Mapping

import pandas as pd

from hibermimo.api.queries import ask_question
from hibermimo.errors import InputError
from hibermimo.pipeline.context import JobContext
from hibermimo.pipeline.steps.answer import load_answer_context
from hibermimo.report.summary.pseudonyms import assign_group_pseudonyms
from hibermimo.spreadsheets import write_csv

log = logging.getLogger(__name__)


def run_question(job: JobContext) -> None:
    """Write the answer, or an empty table and a warning if the fit's status allows none."""
    name = job.wildcards["question"]
    question, group_column = job.study.questions[name], job.study.data.group
    context = load_answer_context(job, question.model)
    try:
        table: pd.DataFrame = ask_question(context.result, context, question, question.data)
    except InputError as error:
        # The question was validated before the fit, so only the fit's status can excuse this.
        if context.result.status == "ok":
            raise
        log.warning("The question %s has no answer: %s", name, error)
        contrast = ["level", "reference"] if question.predictor else []
        table = pd.DataFrame(columns=[*question.by, *contrast, "estimate", "lower", "upper", "sd"])
    pseudonyms = assign_group_pseudonyms(context.rows.dataset, job.study.data)
    if pseudonyms and group_column:
        table = _pseudonymise_groups(table, group_column, question.predictor, pseudonyms)
    write_csv(job.staging.get_question_path(name), table)


def _pseudonymise_groups(
    table: pd.DataFrame, group_column: str, predictor: str | None, pseudonyms: Mapping[str, str]
) -> pd.DataFrame:
    """Replace small groups' names, and move their rows to the end in the pseudonyms' order."""
    columns = [group_column, *(["level", "reference"] if predictor == group_column else [])]
    for column in table.columns.intersection(columns):
        table = table.assign(**{column: table[column].astype("str").replace(dict(pseudonyms))})
    if group_column not in table:
        return table
    # Rows in the order of the groups' real names would reveal which is which.
    ranks = {pseudonym: rank for rank, pseudonym in enumerate(pseudonyms.values(), start=1)}
    return table.iloc[table[group_column].map(ranks).fillna(0).argsort(kind="stable")]

"""A likelihood fit's Wald tests of whole terms."""

import pandas as pd

from hibermimo.data.coding import Coding
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.text import P_VALUE_FORMAT


def write_joint_tests(section: ReportSection, fit: FitSummary) -> None:
    """Add the rows of `Fit.tests` that test a whole term and have a p-value."""
    if fit.status != "ok":
        return
    rows, encoder = fit.results.tests.dropna(subset="p_value"), fit.model.encoder
    is_membership = rows["parameter"] == "alpha"
    is_type_ii = (~is_membership & _flag_type_ii_tests(rows, encoder.predictors)) | (
        is_membership & _flag_type_ii_tests(rows, encoder.membership_predictors)
    )
    rows = fit.label_parameters(rows[is_type_ii | (rows["df"] > 1)])
    if rows.empty:
        return
    table = pd.DataFrame(
        {
            "Term": rows["full_label"],
            "df": rows["df"],
            "Wald χ²": rows["statistic"],
            "p": rows["p_value"],
        }
    )
    caption = f"Wald tests in {fit.name} that all coefficients of a term are zero."
    if encoder.survey:
        caption += " p is that of the adjusted F, on the design's degrees of freedom."
    elif fit.results.result.adjusted_covariance:
        caption += " p is that of an F test that allows for the number of groups."
    if is_type_ii.any():
        table["Type"] = is_type_ii.map({True: "II", False: ""})
        caption += " A test of type II is made as if the term's interactions were absent."
    section.say("The tests of whole terms are in {table}.", table=section.ref("tbl", "tests"))
    formats = {"df": ",.0f", "Wald χ²": ",.2f", "p": P_VALUE_FORMAT}
    section.table("tests", table, caption, formats, rows.drop(columns=["label", "full_label"]))


def _flag_type_ii_tests(rows: pd.DataFrame, coding: Coding) -> pd.Series:
    """Flag the rows that test a whole term of `coding` which an interaction contains."""
    terms = {tuple(column.term) for column in coding.columns if column.term}
    contained = [
        ":".join(term).replace("`", "")
        for term in terms
        if any(set(term) < set(other) for other in terms)
    ]
    is_coefficient = (rows["df"] == 1) & rows["term"].isin([c.name for c in coding.columns])
    return rows["term"].isin(contained) & ~is_coefficient

"""Check that a study can reproduce the publication, and write the tables that test it."""

from pathlib import Path

import pandas as pd

from hibermimo.examples.reproductions import list_study_batches
from hibermimo.examples.scholarship import claim_rules as judgement
from hibermimo.examples.scholarship import evidence
from hibermimo.examples.scholarship.fits import load_with_hpd_intervals
from hibermimo.examples.scholarship.recovery import (
    build_recovery_table,
    find_true_coefficients,
    summarise_recovery,
)
from hibermimo.examples.scholarship.roles import (
    BBMARM,
    HIBERMIMO,
    TITLES,
    check_roles,
    find_variants,
)
from hibermimo.examples.verdicts import NOT_JUDGED, Claim, build_claims_table
from hibermimo.fitting.record import read_record
from hibermimo.model.storage import load_encoded
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import read_csv, write_csv
from hibermimo.study.schema import Study


def check_study(study: Study) -> None:
    """Raise InputError unless the study has the publication's two models."""
    check_roles(study)


def write_tables(study: Study, results: ResultsLayout, quick: bool, tables_directory: Path) -> None:
    """Write the reproduction's tables from the stored fits and batches."""
    for name, table in _build_tables(study, results, list_study_batches(study, quick)).items():
        write_csv(tables_directory / f"{name}.csv", table)


def _build_tables(
    study: Study, results: ResultsLayout, batches: list[str]
) -> dict[str, pd.DataFrame]:
    """Return the tables by file name. If a main fit failed, only claims.csv, which says so."""
    records = {name: read_record(results.get_model_directory(name)) for name in study.models}
    usable = [name for name, record in records.items() if record.status != "failed"]
    if failed := [title for name, title in TITLES.items() if name not in usable]:
        claim = Claim("The chains converge", "yes", f"{' and '.join(failed)} failed", NOT_JUDGED)
        return {"claims": build_claims_table([claim])}

    fits = {name: load_with_hpd_intervals(results.get_model_directory(name)) for name in TITLES}
    bbmarm_fit, hibermimo_fit = fits[BBMARM], fits[HIBERMIMO]
    designs = {name: load_encoded(results.get_encoded_directory(name))[1] for name in TITLES}
    held_out = classification = None
    if study.compare.folds:
        held_out = read_csv(results.held_out_rows, ["model", "group", "status"])
        classification = read_csv(results.tables / "classification.csv", ["model", "metric"])
    scores = {
        name: read_csv(results.get_scores_path(name), ["unit"])
        for name in usable
        if records[name].has_chain_statistics
    }
    tables = {
        "waic": evidence.build_waic_table(scores, BBMARM),
        "district_accuracy": evidence.build_accuracy_table(
            {name: (fits[name], designs[name]) for name in TITLES}, held_out
        ),
        "coda": evidence.build_coda_table(
            {
                n: read_csv(results.get_model_directory(n) / "diagnostics.csv", ["parameter"])
                for n in TITLES
            }
        ),
    }
    if other := find_variants(study).other_sampler:
        both = {
            HIBERMIMO: hibermimo_fit,
            other: load_with_hpd_intervals(results.get_model_directory(other)),
        }
        tables["samplers"] = evidence.build_sampler_table(both)
    truth = find_true_coefficients(study, hibermimo_fit.model)
    if truth is not None:
        tables["recovery"] = build_recovery_table(hibermimo_fit.estimates, truth)
        tables["recovery_summary"] = summarise_recovery(tables["recovery"])

    if batches:
        tables["gains"] = pd.concat(
            read_csv(results.get_batch_path(n), ["priors", "status"]) for n in batches
        )

    is_real_data = not study.data.simulated
    rank = evidence.compute_indicator_rank(hibermimo_fit.model, designs[HIBERMIMO])
    claims = [
        *judgement.evaluate_waic_claims(tables["waic"], is_real_data),
        *(judgement.evaluate_gain_claims(tables["gains"]) if batches else []),
        *judgement.evaluate_accuracy_claims(tables["district_accuracy"], is_real_data),
        *judgement.evaluate_structure_claims(bbmarm_fit, hibermimo_fit, rank, is_real_data),
        *judgement.evaluate_convergence_claims(tables["coda"], hibermimo_fit, is_real_data),
        *judgement.evaluate_estimate_claims(bbmarm_fit, hibermimo_fit, is_real_data),
        *(
            []
            if classification is None
            else judgement.evaluate_baseline_claims(classification, is_real_data)
        ),
    ]
    return tables | {"claims": build_claims_table(claims)}

"""`predict` and `diagnose` on stored fits, and what `check` and `run` print."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit
from studies import STUDY, run_forked, write_study

from hibermimo.cli.main import main

STORED = Path(__file__).parents[1] / "reference" / "format-1"


def read_printed_table(capsys, *arguments):
    assert main(list(map(str, arguments))) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


def test_predict_opens_a_moved_fit_of_format_1(tmp_path, capsys):
    directory = shutil.copytree(STORED / "slopes", tmp_path / "moved")
    actual = read_printed_table(capsys, "predict", directory, STORED / "new-slopes.csv")
    pd.testing.assert_frame_equal(actual, pd.read_csv(STORED / "slopes.csv"), rtol=1e-6)


def test_predictions_for_a_known_and_a_new_group_equal_brute_force(capsys):
    actual = read_printed_table(capsys, "predict", STORED / "nuts", STORED / "new.csv")[
        "probability"
    ]
    draws = xr.load_datatree(STORED / "nuts" / "posterior.nc")["posterior"].to_dataset().squeeze()
    slope = 0.5 * draws["beta"].sel(term="x")
    known = expit(draws["group_beta"].sel(group="g001") + slope).mean()
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    effects = draws["sigma"] * xr.DataArray(nodes, dims="node")
    by_node = expit(draws["beta"].sel(term="Intercept") + slope + effects).mean(["chain", "draw"])
    np.testing.assert_allclose(actual, [known, by_node.to_numpy() @ weights / weights.sum()], 1e-6)


def test_diagnose_reproduces_a_fits_stored_diagnostics(capsys):
    actual = read_printed_table(capsys, "diagnose", STORED / "nuts" / "posterior.nc", "--csv")
    merged = actual.merge(
        pd.read_csv(STORED / "nuts" / "diagnostics.csv"), on=["parameter", "chain", "statistic"]
    )
    assert list(actual) == ["parameter", "chain", "statistic", "value"]
    assert len(merged) > 200
    np.testing.assert_allclose(merged["value_x"], merged["value_y"], rtol=1e-6)
    assert merged["value_x"].notna().sum() > 200


def test_check_describes_the_data_and_each_model(tmp_path, capsys):
    text = STUDY + (
        "  mixture: {predictors: x + (x | g), components: 2, membership: {per: row, known: some}}"
    )
    assert main(["check", str(write_study(tmp_path, text) / "study.yaml")]) == 0
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert {
        "300 simulated rows in 6 groups (g)",
        "job: 'b' against 'a'",
        "ml, logit link, 3 free parameters",
        "varying between 6 groups of 'g': 'Intercept'",
        "varying between 6 groups of 'g': 'Intercept', 'x', correlated",
        "components 'first', 'second', membership per row, known for 150 of 300 rows",
    } <= set(lines)
    assert sum(line.startswith("priors: ") for line in lines) == 2


def test_a_run_reports_skipped_rows_once(tmp_path):
    models = "models: {m: {predictors: x, method: ml}}"
    directory = write_study(tmp_path, f"data: {{rows: rows.csv, outcome: y}}\n{models}")
    table = tmp_path / "rows.csv"
    table.write_text(f"A title\n{table.read_text()}")
    assert run_forked(directory, "--no-paper").stderr.count("Skipped row 1, above the header.") == 1

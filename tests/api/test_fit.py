import re
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hibermimo
from hibermimo.answers.registry import ANSWER_TABLES
from hibermimo.cli.main import main


def test_loaded_fit_gives_the_same_tables_and_predictions(frame, fits, saved_directory):
    for name, fit in fits.items():
        loaded = hibermimo.load(saved_directory / name)
        assert isinstance(loaded, hibermimo.Fit) and repr(loaded) == repr(fit)
        assert len(loaded.effects) and loaded.effects["estimate"].notna().all()
        for table in ("estimates", *ANSWER_TABLES):
            pd.testing.assert_frame_equal(getattr(loaded, table), getattr(fit, table), obj=table)
        pd.testing.assert_frame_equal(loaded.predict(frame[::7]), fit.predict(frame[::7]))


def test_each_registered_table_is_a_documented_cached_attribute(likelihood_fit):
    assert {"effects", "item_fit"} <= ANSWER_TABLES.keys() <= set(dir(likelihood_fit))
    for name, table in ANSWER_TABLES.items():
        assert getattr(hibermimo.Fit, name).__doc__ == table.description
    assert list(likelihood_fit.tests) == list(ANSWER_TABLES["tests"].column_types)
    assert likelihood_fit.tests is likelihood_fit.tests
    assert not hasattr(likelihood_fit, "efects")


def test_editing_a_loaded_table_changes_no_later_save(saved_directory, tmp_path):
    loaded = hibermimo.load(saved_directory / "mixture")
    loaded.effects["estimate"] = 0.0
    loaded.save(tmp_path, diagnostics=False)
    assert (hibermimo.load(tmp_path).effects["estimate"] != 0).all()


def test_a_failed_fit_has_empty_tables_and_answers_no_query(likelihood_fit, frame, caplog):
    record = likelihood_fit.record.model_copy(update={"status": "failed"})
    failed = hibermimo.Fit(replace(likelihood_fit.result, record=record))
    assert failed.effects.empty and "estimate" in failed.effects
    assert "This fit failed, so it has no effects" in caplog.text
    with pytest.raises(hibermimo.InputError, match="the fit failed"):
        failed.average(data=frame)


def test_summary_gives_odds_ratios_and_wald_p_values(likelihood_fit):
    estimate, sd = likelihood_fit.estimates.loc["beta[1,x]", ["estimate", "sd"]]
    header, coefficients, _ = repr(likelihood_fit).split("\n\n")
    assert header.startswith("Fit by ml: logistic regression\n400 rows in 8 groups")
    *_, odds_ratio, p_value = re.search(r"^ +x .*", coefficients, re.M)[0].split()
    assert float(odds_ratio) == pytest.approx(np.exp(estimate), rel=5e-3)
    expected = 2 * stats.norm.sf(abs(estimate / sd))
    assert p_value == ("<0.001" if expected < 0.001 else f"{expected:.3f}")


def test_directory_holds_no_row_of_a_predictor(frame, saved_directory):
    text = "".join(
        p.read_text() for p in saved_directory.rglob("*") if p.suffix in (".csv", ".json")
    )
    # The curves start and end at the extremes, and the effects are between the quartiles.
    assert f"{frame.x.max():.9g}"[:-1] in text
    inner = np.delete(np.sort(frame.x), [0, 99, 299, 399])
    assert not [value for value in inner if f"{value:.9g}"[:-1] in text]


def test_same_seed_gives_the_same_bytes(frame, keys, tmp_path):
    for cores in (1, 2):
        fit = hibermimo.fit(frame, **keys, varying="intercept", method="ml", cores=cores)
        if cores == 2:
            assert len(fit.calibration)  # the order of computing the tables must not matter
        fit.save(tmp_path / str(cores))
    tables = sorted((tmp_path / "1").rglob("*.csv"))
    assert len(tables) > len(ANSWER_TABLES)
    for path in tables:
        assert path.read_bytes() == (tmp_path / "2" / path.relative_to(tmp_path / "1")).read_bytes()


def test_saving_over_another_fit_leaves_none_of_its_answers(
    likelihood_fit, saved_directory, tmp_path
):
    hibermimo.load(saved_directory / "mixture").save(tmp_path, diagnostics=False)
    assert len(hibermimo.load(tmp_path).differences)
    assert (tmp_path / "scores.csv").exists()
    likelihood_fit.save(tmp_path, answers=False)
    assert not (tmp_path / "scores.csv").exists() and not list(tmp_path.glob("answers/*"))
    with pytest.raises(hibermimo.InputError, match="saved without its answers"):
        len(hibermimo.load(tmp_path).effects)


def test_text_stays_text_in_a_notebook_and_in_saved_tables(frame, tmp_path):
    name, level = "<i>job", "=1+<script>alert(1)</script>"
    rows = pd.DataFrame(
        {"y": frame.y.map({0: "no", 1: "<b>"}), name: frame.job.map({"a": "NA", "b": level})}
    )
    keys = {"predictors": f"`{name}`", "categorical": {name: "NA"}, "method": "ml"}
    fit = hibermimo.fit(rows, outcome="y", event="<b>", **keys)
    assert f"{name}[{level}]" in repr(fit)
    html = fit._repr_html_()
    assert "&lt;script&gt;" in html and not re.search("<(script|i|b)>", html)
    fit.save(tmp_path)
    assert ",=1" not in (tmp_path / "answers" / "effects.csv").read_text()
    effect = hibermimo.load(tmp_path).effects.iloc[0]
    assert (effect.predictor, effect.level, effect.reference) == (name, level, "NA")


def test_group_table_and_a_boolean_event(frame, keys):
    keys = keys | {"varying": "intercept", "group_predictors": "w", "method": "ml"}
    groups = frame[["g", "w"]].drop_duplicates()
    flipped = frame.drop(columns="w").assign(y=frame.y == 0)
    joined = hibermimo.fit(flipped, groups=groups, event=False, **keys)
    pd.testing.assert_frame_equal(joined.estimates, hibermimo.fit(frame, **keys).estimates)


@pytest.mark.parametrize(
    ("bad_keys", "message"),
    [
        ({"varyng": "all"}, "varyng: unknown key. Did you mean 'varying'"),
        ({"predictors": "x + jobs"}, "no column 'jobs'. Did you mean 'job'"),
        ({"seed": -1}, "seed: this must be greater"),
        ({"cores": 0}, "cores: this must be greater"),
        ({"groups": "groups.csv"}, "Give a pandas DataFrame"),
    ],
)
def test_invalid_argument_is_rejected(frame, keys, bad_keys, message):
    with pytest.raises(hibermimo.InputError, match=message):
        hibermimo.fit(frame, **keys | bad_keys)


def test_predict_command_reports_empty_rows_and_rejects_unseen_levels(
    fits, saved_directory, tmp_path, capsys
):
    table = tmp_path / "new.csv"
    table.write_text("x;job;g\n0,5;A;g001\n;;\n-1;b;elsewhere\n")
    assert main(["predict", str(saved_directory / "multilevel"), str(table)]) == 0
    printed = capsys.readouterr()
    rows = pd.DataFrame({"x": [0.5, -1], "job": ["a", "b"], "g": ["g001", "elsewhere"]})
    np.testing.assert_allclose(pd.read_csv(StringIO(printed.out)), fits["multilevel"].predict(rows))
    assert "the first of them row 3" in printed.err

    table.write_text("x,job,g\n1,a,g001\n1,c,g001\n")
    assert main(["predict", str(saved_directory / "multilevel"), str(table)]) == 2
    printed = capsys.readouterr()
    assert "new.csv, row 3, column 'job': 'c' is not a level" in printed.err and not printed.out


def test_examples_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), namespace)
    assert namespace["ranking"].model.tolist() == ["multilevel", "logistic"]
    assert namespace["again"].status == "ok"


def test_saving_replaces_an_earlier_fit_and_nothing_else(tmp_path):
    frame = pd.DataFrame({"x": [0] * 100 + [1] * 100, "y": [1] * 2 + [0] * 98 + [1] * 6 + [0] * 94})
    fit = hibermimo.fit(frame, outcome="y", predictors="x", method="ml")
    (tmp_path / "scores.csv").write_text("mine")
    for path in (tmp_path, tmp_path / "scores.csv"):
        with pytest.raises(hibermimo.InputError, match=r"scores\.csv (is a file|exists)"):
            fit.save(path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    fit.save(tmp_path / "fit")
    fit.save(tmp_path / "fit")
    # With one dummy, the maximum-likelihood predictions are the observed shares.
    predicted = hibermimo.load(tmp_path / "fit").predict(frame.iloc[[0, -1]])
    np.testing.assert_allclose(predicted["probability"], [0.02, 0.06], rtol=1e-5)


def test_prediction_warns_of_rows_unlike_the_fitted_ones(frame, keys, caplog):
    fit = hibermimo.fit(frame, **keys, varying="intercept", group_predictors="w", method="ml")
    rows = frame[:4]

    def capture_warnings(fit, rows):
        caplog.clear()
        fit.predict(rows)
        return caplog.text

    assert not capture_warnings(fit, rows) and not capture_warnings(fit, rows.assign(g=None))
    assert "groups that were not fitted ('elsewhere')" in capture_warnings(
        fit, rows.assign(g="elsewhere")
    )
    assert "1 row(s), the first of them row 3, have 'x' far" in capture_warnings(
        fit, rows.assign(x=[0, 0, 9, 0])
    )
    logged = hibermimo.fit(frame.eval("x = exp(x)"), outcome="y", predictors="log(x)", method="ml")
    assert "far outside" in capture_warnings(logged, rows.assign(x=1e-9))
    assert "other group predictors" in capture_warnings(fit, rows.assign(w=0))
    slope = fit.estimates.loc["gamma[1,Intercept,w]", "estimate"]
    moved = fit.predict(rows.assign(w=rows.w + 1)) - fit.predict(rows)
    assert (moved["probability"] * slope > 0.001).all()

    latent = {"components": 2, "method": "ml", "optimiser": {"starts": 3}}
    mixed = hibermimo.fit(frame, **keys, **latent, membership={"per": "row"})
    assert "status is unidentified" in capture_warnings(mixed, rows)
    assert mixed.predict(rows)["lower"].isna().all()
    assert "unidentified" in {warning.severity for warning in mixed.warnings}
    assert len(mixed.warnings) == len(mixed.record.reasons) and not fit.warnings
    classes = hibermimo.fit(frame, **keys, **latent, membership={"per": "group", "predictors": "w"})
    assert "keeps its membership" in capture_warnings(classes, rows.assign(w=0))

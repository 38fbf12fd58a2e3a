"""Averages over a panel count each person once. All the data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import hibermimo
from hibermimo.answers.averaged_rows import AveragedRows
from hibermimo.answers.panel import find_panel
from hibermimo.data.prepare import prepare_dataset
from hibermimo.data.source import SourceTables
from hibermimo.errors import InputError
from hibermimo.model.build import build_model
from hibermimo.readers.formats import read_frame
from hibermimo.readers.sheet import ReadRequest
from hibermimo.report.article.averaging import describe_averaging
from hibermimo.report.summary.fit import FitSummary
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles, DataSpec

WAVE_COUNT = 5
MIXED = "treated * wave + (1 | id)"


def simulate_panel(person_count: int = 300) -> pd.DataFrame:
    """Return every person at every wave. Those with the event tend to leave: see `is_seen`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.repeat(np.arange(person_count), WAVE_COUNT),
            "wave": np.tile(np.arange(WAVE_COUNT), person_count),
        }
    )
    frame["treated"] = frame["id"] % 2
    effects = rng.normal(0, 2, person_count)[frame["id"]]
    log_odds = effects + 0.3 * frame["wave"] - 0.7 * frame["treated"] * frame["wave"]
    frame["y"] = (rng.random(len(frame)) < expit(log_odds)).astype(int)
    leaves = pd.Series(rng.random(len(frame)) < np.where(frame["y"], 0.35, 0.02))
    frame["is_seen"] = leaves.groupby(frame["id"]).cumsum() - leaves == 0
    frame["age"] = rng.uniform(20, 60, person_count)[frame["id"]] + 2 * frame["wave"]
    frame["x"] = rng.normal(size=len(frame))
    return frame


COMPLETE = simulate_panel()
SEEN = COMPLETE[COMPLETE["is_seen"]]


def build_rows(frame: pd.DataFrame, predictors: str = MIXED, model=None, **keys) -> AveragedRows:
    """Return the averaged rows of a model that is encoded and not fitted."""
    spec = ModelSpec(predictors=predictors, **model or {})
    roles = ColumnRoles(outcome="y", **keys).resolve_group([spec])
    sheet = read_frame(frame, ReadRequest(list(frame)))
    dataset = prepare_dataset(sheet, None, roles, {"fit": spec})
    built, design = build_model("fit", spec, dataset, roles)
    panel = find_panel(built, design, dataset, SourceTables(frame, None, roles))
    return AveragedRows.from_fitted(built, design, dataset.rows, roles, panel)


def sort_cells(rows: AveragedRows, *columns: str) -> pd.DataFrame:
    cells = rows.table.cells.assign(id=rows.table["id"].astype(int))
    return cells.sort_values(["id", *columns]).reset_index(drop=True)


def fit_model(frame: pd.DataFrame, predictors: str = MIXED, **keys) -> hibermimo.Fit:
    return hibermimo.fit(frame, outcome="y", predictors=predictors, method="ml", cores=1, **keys)


@pytest.fixture(scope="module")
def mixed_fit():
    return fit_model(SEEN.assign(period=np.where(SEEN["wave"] > 2, "late", "early")))


def test_averages_and_effects_are_means_of_predictions_for_the_complete_panel(mixed_fit):
    def predict(**values):
        return mixed_fit.predict(COMPLETE.assign(**values))["probability"]

    expected = predict()
    assert mixed_fit.average()["estimate"].item() == pytest.approx(expected.mean())
    by_wave = mixed_fit.average(by="wave")
    assert by_wave["wave"].tolist() == list(range(WAVE_COUNT))
    np.testing.assert_allclose(by_wave["estimate"], expected.groupby(COMPLETE["wave"]).mean())
    by_period = mixed_fit.average(by="period")["estimate"]
    np.testing.assert_allclose(by_period, expected.groupby(COMPLETE["wave"] > 2).mean())
    effect = 100 * (predict(treated=1) - predict(treated=0)).mean()
    effects = mixed_fit.effects.set_index("predictor")
    assert mixed_fit.effect("treated")["estimate"].item() == pytest.approx(effect)
    assert effects.loc["treated", "estimate"] == pytest.approx(effect)
    assert effects.loc["wave", ["reference", "level"]].tolist() == ["1", "3"]
    assert SEEN["wave"].quantile(0.25) == 0


def test_prevalence_at_the_last_wave_is_everybodys_and_not_the_stayers(mixed_fit):
    last = mixed_fit.average(by="wave").iloc[-1]
    everybody, stayers = (rows.query("wave == 4")["y"].mean() for rows in (COMPLETE, SEEN))
    assert abs(last["estimate"] - everybody) < 3 * last["sd"] < abs(last["estimate"] - stayers)


def test_adjusted_shares_are_nearer_to_everybodys_than_the_observed_ones(mixed_fit):
    bins = mixed_fit.bins.query("predictor == 'wave'")
    everybody = COMPLETE.groupby("wave")["y"].mean().to_numpy()
    np.testing.assert_allclose(bins["observed"], SEEN.groupby("wave")["y"].mean())
    errors = bins[["adjusted", "observed"]].sub(everybody, axis=0).abs().max()
    assert errors["adjusted"] < errors["observed"] / 2


def test_saved_fit_and_article_state_the_rule(mixed_fit, tmp_path):
    mixed_fit.save(tmp_path)
    loaded, missed_count = hibermimo.load(tmp_path), len(COMPLETE) - len(SEEN)
    assert f"each id once, at all 5 occasions of wave ({missed_count} missed" in repr(loaded)
    data, design = (
        DataSpec(rows="panel.csv", outcome="y", group="id"),
        mixed_fit.answer_source.design,
    )
    (sentence,) = describe_averaging(
        [FitSummary("m", data, "summed", loaded, design, pd.DataFrame())]
    )
    assert sentence.startswith("Averages and effects count each ")
    assert f"predictions for the {missed_count} " in sentence


def test_overall_effect_is_the_class_effects_weighted_by_their_shares():
    fit = fit_model(SEEN, "wave", group="id", components=2, membership={"per": "group"})
    by_class = fit.effect("wave", values=(0, 4), by="component")["estimate"]
    overall = fit.effect("wave", values=(0, 4))["estimate"].item()
    assert overall == pytest.approx(fit.classes["share"] @ by_class.to_numpy(), abs=1e-3)
    # Within a class without random effects, those who stay are like those who leave.
    np.testing.assert_allclose(fit.trajectories["adjusted"], fit.trajectories["observed"])


def test_added_rows_keep_their_persons_weight_and_cluster():
    design = {"w": lambda rows: 1 + rows["id"] % 3, "site": lambda rows: rows["id"] // 10}
    fit = fit_model(SEEN.assign(**design), weights="w", group_weights="mean", clusters="site")
    complete = COMPLETE.assign(**design)
    expected = np.average(fit.predict(complete)["probability"], weights=complete["w"])
    assert fit.average()["estimate"].item() == pytest.approx(expected)
    assert fit.average(weights="w")["estimate"].item() == pytest.approx(expected)
    assert (fit.average(by="wave")["sd"] > 0).all()


def test_columns_are_completed_exactly_where_they_can_be_in_any_row_order():
    columns = {"dose": lambda rows: rows["treated"] * (rows["wave"] % 2)}
    frame = SEEN.assign(**columns).sample(frac=1, random_state=0)
    rows = build_rows(frame, "treated + wave + age + dose + x + (1 | id)")
    assert rows.record.occasions == ["wave"]
    cells, expected = sort_cells(rows, "wave"), COMPLETE.assign(**columns)
    for name in ("id", "wave", "treated", "age", "dose"):
        np.testing.assert_allclose(cells[name], expected[name])
    np.testing.assert_allclose(cells["x"], expected["x"].where(expected["is_seen"]).ffill())


def test_one_repeated_visit_does_not_hide_the_panel():
    rows = build_rows(pd.concat([SEEN, SEEN.query("wave == 4").head(1)]))
    by_wave = pd.Series(rows.weight).groupby(rows.table["wave"].to_numpy()).sum()
    np.testing.assert_allclose(by_wave, COMPLETE["id"].nunique() / WAVE_COUNT)


def test_accelerated_design_is_completed_from_each_persons_entry():
    columns = {"age": lambda rows: 10 + rows["id"] % 4 + rows["wave"]}
    cells = sort_cells(build_rows(SEEN.assign(**columns), "age + (1 | id)"), "age")
    np.testing.assert_allclose(cells["age"], COMPLETE.assign(**columns)["age"])


def test_times_that_scatter_around_planned_visits_are_completed():
    columns = {"time": lambda rows: rows["wave"] ** 2 * (1 + 0.03 * rows["x"])}
    cells = sort_cells(build_rows(SEEN.assign(**columns), "time + (1 | id)"), "time")
    np.testing.assert_allclose(cells["time"], COMPLETE["wave"] ** 2, rtol=0.15)


def test_irregular_times_count_each_person_once():
    frame = SEEN.assign(time=np.where(SEEN["wave"], np.exp(3 * SEEN["x"]), 0))
    rows = build_rows(frame, "time + (1 | id)")
    assert rows.is_observed.all()
    np.testing.assert_allclose(np.bincount(rows.design.group, rows.weight), 1)


@pytest.mark.parametrize(
    ("predictors", "keys", "occasions"),
    [
        ("C(wave) + (1 | id)", {}, ["wave"]),
        ("label + (1 | id)", {}, ["label"]),
        ("wave + (1 | school/id)", {}, ["wave"]),
        ("treated + (1 | wave) + (1 | id)", {}, ["wave"]),
        ("treated + x + (1 | id)", {"occasions": "wave"}, ["wave"]),
        ("wave", {"occasions": "wave", "clusters": "id", "model": {"method": "ml"}}, ["wave"]),
    ],
)
def test_panel_is_recognised(predictors, keys, occasions):
    frame = SEEN.assign(label="w" + (12 - SEEN["wave"]).astype(str), school=SEEN["id"] // 20)
    rows = build_rows(frame, predictors, **keys)
    assert (rows.record.person, rows.record.occasions) == ("id", occasions)
    assert len(rows.design) == len(COMPLETE)
    assert np.ptp(rows.weight) == 0


@pytest.mark.parametrize("keys", [{}, {"occasions": "wave"}])
def test_two_crossed_columns_are_completed(keys):
    frame = pd.concat([SEEN.assign(side=side) for side in ("left", "right")])
    cells = build_rows(frame, "wave + side + (1 | id)", **keys).table.cells
    assert len(cells) == len(cells.drop_duplicates(["id", "wave", "side"])) == 2 * len(COMPLETE)


@pytest.mark.parametrize(
    ("frame", "predictors", "keys"),
    [
        (COMPLETE, MIXED, {}),
        (SEEN, MIXED, {"occasions": "none"}),
        (SEEN, "treated * wave", {"group": "id"}),
        (SEEN, "x + (1 | id)", {}),
        (SEEN.assign(school=SEEN["id"] // 7), "treated + wave + x + (1 | school)", {}),
        (SEEN.assign(n=2 + SEEN["id"] % 5), MIXED, {"trials": "n"}),
        (SEEN.assign(n=1 + SEEN["id"] % 2), MIXED, {"counts": "n"}),
    ],
)
def test_other_rows_count_by_trials(frame, predictors, keys):
    rows = build_rows(frame, predictors, **keys)
    assert rows.record.unit == "trial"
    assert rows.is_observed.all()
    np.testing.assert_array_equal(rows.weight, rows.design.trials)


def test_siblings_by_birth_order_are_not_taken_for_a_panel():
    rng = np.random.default_rng(0)
    mothers = pd.Series(np.repeat(np.arange(400), 1 + rng.poisson(1.5, 400)))
    frame = pd.DataFrame({"id": mothers, "order": mothers.groupby(mothers).cumcount()})
    record = build_rows(frame.assign(y=frame.index % 2), "order + (1 | id)").record
    assert (record.unit, record.occasions) == ("trial", ["order"])


def test_small_groups_with_membership_count_once_without_occasions():
    model = {"components": 2, "membership": {"per": "group"}}
    rows = build_rows(SEEN, "x", model, group="id")
    np.testing.assert_allclose(np.bincount(rows.design.group, rows.weight), 1)
    schools = build_rows(SEEN.assign(id=SEEN["id"] // 20), "x", model, group="id")
    assert schools.record.unit == "trial"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"occasions": "visit"}, "no column 'visit'"),
        ({"occasions": "treated"}, "does not vary within any 'id'"),
        ({"occasions": "blank"}, "the occasion is missing"),
        ({"occasions": "y"}, "must not be the outcome"),
        ({"occasions": "wave", "predictors": "wave"}, "Name it in data.group"),
    ],
)
def test_unusable_occasions_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        fit_model(SEEN.assign(blank=SEEN["wave"].replace(2, np.nan)), **keys)


def simulate_accelerated_design() -> pd.DataFrame:
    """Return four cohorts at every wave. A fifth of the outcomes are blank, at the first too."""
    is_missed = np.random.default_rng(1).random(len(COMPLETE)) < 0.2
    return COMPLETE.assign(
        age=10 + 2 * (COMPLETE["id"] % 4 + COMPLETE["wave"]),
        y=COMPLETE["y"].mask(is_missed | (COMPLETE["id"] == 7)),
    )


def test_blank_rows_are_the_missed_occasions_of_an_accelerated_design():
    frame = simulate_accelerated_design()
    fit = fit_model(frame, "age + x + (1 | id)", missing="drop")
    due = frame[frame.groupby("id")["y"].transform("count") > 0]
    predicted = fit.predict(due)["probability"]
    assert fit.average()["estimate"].item() == pytest.approx(predicted.mean())
    for name in ("wave", "age"):
        average, expected = fit.average(by=name), predicted.groupby(due[name]).mean()
        assert average[name].tolist() == expected.index.tolist()
        np.testing.assert_allclose(average["estimate"], expected)
    assert set(fit.checks["basis"]) == {"completed"}


@pytest.mark.parametrize("has_gaps", [True, False])
def test_unknown_starts_count_each_person_once(has_gaps):
    frame = simulate_accelerated_design()
    frame = frame.dropna() if has_gaps else frame[frame["y"].notna() | (frame["wave"] > 0)]
    rows = build_rows(frame.fillna({"y": 0}), "age + (1 | id)")
    assert rows.is_observed.all() and rows.record.has_unknown_starts
    assert "absent rows are not predicted" in rows.record.describe_rule()[0]
    np.testing.assert_allclose(np.bincount(rows.design.group, rows.weight), 1)


def test_one_late_start_adds_no_occasion_beyond_the_observed_range():
    frame = SEEN.assign(age=10 + SEEN["id"] % 4 + SEEN["wave"])
    late = frame.tail(1).assign(id=1000, age=frame["age"].max() - 1)
    cells = sort_cells(build_rows(pd.concat([frame, late]), "age + (1 | id)"), "age")
    assert cells.query("id == 1000")["age"].tolist() == [16, 17]
    assert len(cells) == len(COMPLETE) + 2


@pytest.mark.parametrize("predictors", [MIXED, "C(wave) + age + (1 | school/id)"])
def test_blank_and_absent_rows_agree_on_a_shared_grid(predictors):
    complete = COMPLETE.assign(school=COMPLETE["id"] // 20, w=1.0 + COMPLETE["id"] % 3)
    blank = complete.assign(**complete[["y", "w"]].where(complete["is_seen"], axis=0))
    future = blank.query("wave == 4").assign(wave=5, y=np.nan)
    keys = {"missing": "drop", "weights": "w", "group_weights": "mean", "model": {"method": "ml"}}
    actual, expected = (
        build_rows(frame, predictors, **keys)
        for frame in (
            pd.concat([blank.drop(blank.index[4::35].difference(SEEN.index)), future]),
            blank.dropna(),
        )
    )
    assert actual.record == expected.record
    pd.testing.assert_frame_equal(sort_cells(actual, "wave"), sort_cells(expected, "wave"))
    assert actual.weight.sum() == pytest.approx(expected.weight.sum())


def test_blank_rows_give_irregular_times_within_the_keep_filter():
    frame = COMPLETE.assign(
        time=np.where(COMPLETE["wave"], np.exp(3 * COMPLETE["x"]), 0),
        y=COMPLETE["y"].where(COMPLETE["is_seen"]),
    )
    rows = build_rows(frame, "time + (1 | id)", missing="drop", keep={"wave": [0, 1, 2, 3]})
    expected = frame.query("wave < 4").sort_values(["id", "time"])["time"]
    np.testing.assert_allclose(sort_cells(rows, "time")["time"], expected)
    assert np.ptp(rows.weight) == 0


def test_checks_of_a_model_without_person_parameters_impute_nothing():
    checks = fit_model(SEEN, "wave", group="id", occasions="wave").checks
    assert set(checks["basis"]) == {"conditional"}
    assert checks["observed"][0] == pytest.approx(SEEN["y"].mean())


@pytest.mark.parametrize(
    ("column", "expected"),
    [("item", "items"), ("occasion", "occasions"), ("occasion_id", "values of occasion_id")],
)
def test_rule_does_not_repeat_the_noun(column, expected):
    record = build_rows(SEEN.rename(columns={"wave": column}), f"{column} + (1 | id)").record
    assert f"at all 5 {expected} (" in record.describe_rule()[0]

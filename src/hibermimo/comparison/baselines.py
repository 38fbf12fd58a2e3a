"""Random forest and SMOTE-bagging, on the same folds as the models."""

from typing import Protocol, Self

import numpy as np
import pandas as pd

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.comparison.folds import build_held_out_table
from hibermimo.data.design import Design
from hibermimo.data.encoder import encode_dataset
from hibermimo.data.prepare import Dataset
from hibermimo.errors import InputError
from hibermimo.likelihood.pointwise import compute_log_binomial_coefficients
from hibermimo.readers.labels import encode_levels, get_levels
from hibermimo.study.formula import list_predictor_columns
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import Study

_MAX_TRIALS = 2_000_000
_MAX_GROUP_DUMMIES = 200
_MIN_LEAF_SIZE = 5
_FOREST_TREE_COUNT = 300
_BAGGING_TREE_COUNT = 50


class _Classifier(Protocol):
    """The part of scikit-learn's interface that is used here."""

    def fit(self, features: Floats, outcomes: Ints) -> Self: ...

    def predict_proba(self, features: Floats) -> Floats: ...


def build_baseline_features(dataset: Dataset, study: Study) -> tuple[Floats, Design, list[str]]:
    """Return the (row, feature) matrix, the design with the outcomes, and the group names.

    The features are all columns that any model may predict from, with factors one-hot encoded.
    """
    encoder, design = encode_dataset(dataset, study.data, ModelSpec(predictors=("1",)))
    if design.trials.sum() > _MAX_TRIALS:
        raise InputError(f"compare.baselines take at most {_MAX_TRIALS:,} trials. Remove them.")
    specs = study.models.values()
    names = [name for spec in specs for name in list_predictor_columns(spec)]
    if study.compare.labels == "given":
        names += [spec.label_column for spec in specs if spec.label_column]
    uses_groups = study.compare.unit == "row" and any(spec.is_multilevel for spec in specs)
    if uses_groups and len(encoder.groups) <= _MAX_GROUP_DUMMIES:
        names.append(str(study.data.group))
    if not names:
        raise InputError("compare.baselines need predictors, and no model has any. Remove them.")

    def encode_column(name: str) -> Floats:
        """Return a numeric column's values, or one indicator column for each level."""
        if name in dataset.summary.numeric:
            return dataset.rows.get_numbers(name)
        levels = get_levels(dataset.rows[name])
        return np.equal.outer(encode_levels(dataset.rows[name], levels), range(len(levels))) * 1.0

    features = np.column_stack([encode_column(name) for name in sorted(set(names))])
    return features, design, encoder.groups


def score_baseline(
    name: str,
    features: Floats,
    design: Design,
    group_names: list[str],
    is_held_out: Bools,
    seed: int,
) -> pd.DataFrame:
    """Train the baseline `name`, and return the held-out table of the rows in `is_held_out`.

    Scaling and resampling use the training rows alone.
    """
    training_rows, test_rows = design.take_rows(~is_held_out), design.take_rows(is_held_out)
    failure_counts = training_rows.trials - training_rows.successes
    counts = np.concatenate([failure_counts, training_rows.successes]).astype(int)
    trial_outcomes = np.repeat(np.repeat([0, 1], len(training_rows)), counts)
    trial_features = np.repeat(np.tile(features[~is_held_out], (2, 1)), counts, axis=0)
    classifier, tree_count = _build_classifier(name, int(np.bincount(trial_outcomes).min()), seed)
    classifier.fit(trial_features, trial_outcomes)
    vote_shares = classifier.predict_proba(features[is_held_out])[:, 1]
    # A unanimous vote would give probability 0 or 1, and one miss an infinite log score.
    probabilities = (tree_count * vote_shares + 0.5) / (tree_count + 1)
    log_scores = (
        compute_log_binomial_coefficients(test_rows)
        + test_rows.successes * np.log(probabilities)
        + (test_rows.trials - test_rows.successes) * np.log1p(-probabilities)
    )
    return build_held_out_table(test_rows, group_names, probabilities, log_scores)


def _build_classifier(name: str, minority_count: int, seed: int) -> tuple[_Classifier, int]:
    """Return the unfitted ensemble and its number of trees.

    `minority_count` is the number of training trials with the rarer outcome.
    """
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler
    from sklearn.tree import DecisionTreeClassifier

    if name == "random_forest":
        forest = RandomForestClassifier(
            _FOREST_TREE_COUNT, min_samples_leaf=_MIN_LEAF_SIZE, random_state=seed
        )
        return forest, _FOREST_TREE_COUNT

    from imblearn.ensemble import BalancedBaggingClassifier
    from imblearn.over_sampling import SMOTE

    # A bootstrap sample of a rare outcome may hold too few neighbours, so then none is drawn.
    bagging = BalancedBaggingClassifier(
        DecisionTreeClassifier(min_samples_leaf=_MIN_LEAF_SIZE),
        n_estimators=_BAGGING_TREE_COUNT,
        bootstrap=minority_count >= 30,
        sampler=SMOTE(k_neighbors=min(5, minority_count - 1)),
        random_state=seed,
    )
    # SMOTE finds neighbours by distance, which the column with the largest units would dominate.
    return make_pipeline(MinMaxScaler(), bagging), _BAGGING_TREE_COUNT

"""The matrix's columns: how a sample is drawn from a true model, and what is observed of it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from validation.matrix.population import CLUSTER_COUNT, PersonSampler

# By a person's first outcome, or for dropout by the latest one.
_INCLUSION_PROBABILITIES = np.array([0.4, 0.9])
_DROPOUT_PROBABILITIES = np.array([0.05, 0.35])
_SKIP_PROBABILITIES = np.array([0.05, 0.35])
_DOMAIN_SHARE = 0.7  # of the people in a cluster that has any
_EMPTY_CLUSTER_PROBABILITY = 0.25
_FULL_STRATUM_COUNT = 4  # the first strata, in which no cluster is empty


@dataclass(frozen=True)
class Sample:
    """Simulated people with their observed outcomes."""

    people: pd.DataFrame
    outcomes: np.ndarray  # (person, occasion and its repeat); NaN if missing
    data_keys: dict = field(default_factory=dict)  # of `hibermimo.fit`

    @property
    def is_survey(self):
        return "weights" in self.data_keys


def draw_plain_sample(model, person_count, rng):
    """Draw independent people with complete outcomes."""
    return Sample(*model.simulate_people(_build_sampler(person_count, rng), repeat_count=1))


def draw_counted_sample(model, person_count, rng):
    """Draw a sample whose equal rows are to be merged into `counts`.

    A count repeats a row within its group, so a panel has two outcomes at each time.
    """
    is_panel = model.occasion_column == "time" and len(model.occasions) > 1
    sampler = _build_sampler(person_count, rng)
    return Sample(*model.simulate_people(sampler, repeat_count=1 + is_panel), {"counts": "count"})


def draw_survey(model, person_count, rng):
    """Draw two clusters in each stratum, and their people by stratum and by first outcome."""
    sampler = _build_sampler(2 * person_count, rng, has_cluster_effects=True)
    people, outcomes = model.simulate_people(sampler, repeat_count=1)
    inclusion = _INCLUSION_PROBABILITIES[outcomes[:, 0].astype(int)]
    inclusion *= np.where(sampler.stratum % 2, 0.6, 1)
    people = people.assign(stratum=sampler.stratum, cluster=sampler.cluster, weight=1 / inclusion)
    is_sampled = rng.random(len(people)) < inclusion
    if len(np.unique(sampler.cluster[is_sampled])) < CLUSTER_COUNT:
        return draw_survey(model, person_count, rng)  # a stratum of one cluster is rightly refused
    keys = {"weights": "weight", "strata": "stratum", "clusters": "cluster"}
    return Sample(people[is_sampled].reset_index(drop=True), outcomes[is_sampled], keys)


def draw_domain(model, person_count, rng):
    """Draw a survey in which the model holds for a domain that some clusters lack."""
    sample = draw_survey(model, round(1.75 * person_count), rng)
    is_empty = rng.random(CLUSTER_COUNT) < _EMPTY_CLUSTER_PROBABILITY
    is_empty[: 2 * _FULL_STRATUM_COUNT] = False
    is_member = rng.random(len(sample.people)) < _DOMAIN_SHARE
    is_member &= ~is_empty[sample.people["cluster"]]
    return Sample(
        sample.people.assign(domain=np.where(is_member, "inside", "outside")),
        np.where(is_member[:, None], sample.outcomes, 1 - sample.outcomes),
        sample.data_keys | {"keep": {"domain": "inside"}},
    )


def draw_sample_with_dropout(model, person_count, rng):
    """Draw people who leave for good, with a probability that depends on their last outcome."""
    sample = draw_plain_sample(model, person_count, rng)
    previous = sample.outcomes[:, :-1].astype(int)
    leaves = rng.random(previous.shape) < _DROPOUT_PROBABILITIES[previous]
    return _remove_later_outcomes(sample, np.logical_or.accumulate(leaves, axis=1))


def draw_sample_with_skips(model, person_count, rng):
    """Draw people who skip each later item, with a probability that depends on their first."""
    sample = draw_plain_sample(model, person_count, rng)
    probabilities = _SKIP_PROBABILITIES[sample.outcomes[:, :1].astype(int)]
    return _remove_later_outcomes(sample, rng.random(sample.outcomes[:, 1:].shape) < probabilities)


def _build_sampler(person_count, rng, has_cluster_effects=False):
    """Return a sampler of about `person_count` people in equal clusters."""
    cluster = np.arange(CLUSTER_COUNT).repeat(round(person_count / CLUSTER_COUNT))
    return PersonSampler(rng, cluster, has_cluster_effects)


def _remove_later_outcomes(sample, is_missing):
    """Blank the outcomes where `is_missing`, by (person, occasion after the first)."""
    outcomes = sample.outcomes.copy()
    outcomes[:, 1:][is_missing] = np.nan
    return replace(sample, outcomes=outcomes)


DESIGNS = {
    "plain": draw_plain_sample,
    "counts": draw_counted_sample,
    "survey": draw_survey,
    "domain": draw_domain,
    "dropout": draw_sample_with_dropout,
    "skipped": draw_sample_with_skips,
}
SURVEY_DESIGNS = ("survey", "domain")
INCOMPLETE_DESIGNS = ("dropout", "skipped")

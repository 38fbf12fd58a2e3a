"""One simulated data set as a user would tabulate it, with its fits."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

import hibermimo
from validation.matrix.designs import Sample
from validation.matrix.families import Family
from validation.matrix.population import enumerate_population

_LATENT_COLUMNS = ["component", "effect", "noise"]


class FitNotOkError(Exception):
    """A fit's status is `failed` or `unidentified`."""


@dataclass(frozen=True)
class Replicate:
    """A family's sample. `seed` is that of the fits."""

    family: Family
    sample: Sample
    seed: int
    _fits: dict = field(default_factory=dict)

    def fit_model(self, formula=None):
        """Fit the family's model once, with any other `formula`, or raise `FitNotOkError`."""
        if formula not in self._fits:
            keys = self._keys | ({"predictors": formula} if formula else {})
            self._fits[formula] = hibermimo.fit(self.frame, seed=self.seed, cores=1, **keys)
        fit = self._fits[formula]
        if fit.status != "ok":
            raise FitNotOkError(f"{fit.status}: {'; '.join(fit.record.reasons)}")
        return fit

    @cached_property
    def frame(self):
        """The table to fit: wide for items, and otherwise with a row for each observed outcome."""
        model, outcomes, people = self.family.model, self.sample.outcomes, self._observed_people
        if self._is_wide:
            frame = people.assign(**dict(zip(model.occasions, outcomes.T, strict=True)))
        else:
            person, index = np.nonzero(~np.isnan(outcomes))
            times = np.repeat(model.occasions, outcomes.shape[1] // len(model.occasions))
            frame = people.iloc[person].assign(time=times[index], y=outcomes[person, index])
        if not self._is_panel:
            frame = frame.drop(columns="person")
        if count_column := self.sample.data_keys.get("counts"):
            return frame.value_counts(sort=False, dropna=False).reset_index(name=count_column)
        return frame.reset_index(drop=True)

    @cached_property
    def profiles(self):
        """The classes' profiles in the columns outside the model."""
        frame = self.frame if self._is_wide else self._observed_people
        return self.fit_model().profile(frame, list(self.family.class_means))

    @cached_property
    def target_people(self):
        """Those whom an average describes: a survey's population, and otherwise the sample."""
        if self.sample.is_survey:
            return enumerate_population(self.family.model.variables)
        return self.sample.people.assign(mass=1.0)

    @cached_property
    def component_labels(self):
        """The fit's label of each true class."""
        model = self.family.model
        if len(model.coefficients) == 1:
            return ["1"]
        estimates = self.fit_model().estimates
        betas = estimates[(estimates["parameter"] == "beta") & (estimates["group"] == "")]
        fitted = {
            str(label): dict(zip(rows["term"], rows["estimate"], strict=True))
            for label, rows in betas.groupby("component")
        }
        return [list(fitted)[index] for index in model.match_classes(list(fitted.values()))]

    @cached_property
    def _observed_people(self):
        people = self.sample.people.assign(person=self.sample.people.index)
        if score_means := self.family.class_means.get("score"):
            # A distal outcome is measured at the last occasion, so it is missing at random too.
            score = np.take(score_means, people["component"]) + people["noise"]
            people["score"] = score.mask(np.isnan(self.sample.outcomes[:, -1]))
        return people.drop(columns=_LATENT_COLUMNS, errors="ignore")

    @property
    def _is_wide(self):
        return self.family.model.occasion_column == "item"

    @property
    def _is_panel(self):
        return not self._is_wide and len(self.family.model.occasions) > 1

    @property
    def _keys(self):
        model = self.family.model
        keys = {"method": "ml", "outcome": "y"} | self.family.model_keys | self.sample.data_keys
        if self._is_wide:
            keys |= {"outcome": list(model.occasions), "missing": "drop"}
        if self._is_panel:
            keys["group"] = "person"
        if self.sample.is_survey and model.sigma:
            keys["group_weights"] = "mean"
        return keys

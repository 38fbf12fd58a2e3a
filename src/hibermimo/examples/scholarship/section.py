"""The paper's section on Suryaningtyas et al. (2021)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hibermimo.api.facade import Fit
from hibermimo.comparison.table import TIE_THRESHOLD
from hibermimo.examples.scholarship import article_section as opening
from hibermimo.examples.scholarship import (
    coefficient_section,
    convergence_section,
    figures,
    published,
)
from hibermimo.examples.scholarship.coefficient_section import format_first_weight
from hibermimo.examples.scholarship.coefficients import DISTRICTS
from hibermimo.examples.scholarship.fits import load_with_hpd_intervals
from hibermimo.examples.scholarship.roles import BBMARM, HIBERMIMO, TITLES, find_variants
from hibermimo.examples.verdicts import COLUMNS
from hibermimo.fitting.record import read_record
from hibermimo.model.storage import load_encoded
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import fill_template, format_number
from hibermimo.spreadsheets import read_csv


@dataclass(frozen=True)
class ScholarshipWriter:
    """Adds the reproduction to a section, one part for each public method."""

    section: ReportSection
    summary: StudySummary

    @cached_property
    def _fits(self) -> dict[str, Fit]:
        return {
            name: load_with_hpd_intervals(self.summary.layout.get_model_directory(name))
            for name in TITLES
        }

    @property
    def has_fits(self) -> bool:
        """A failed fit is not interpreted."""
        return all(fit.status != "failed" for fit in self._fits.values())

    def _read_table(self, name: str, *text_columns: str) -> pd.DataFrame:
        return read_csv(self.summary.layout.tables / f"{name}.csv", text_columns)

    def _has_table(self, name: str) -> bool:
        return (self.summary.layout.tables / f"{name}.csv").exists()

    def write_comparison(self) -> None:
        """Write the claims, and the simulation of when Hibermimo predicts better."""
        simulated, districts = self.summary.study.data.simulated, self._fits[HIBERMIMO].model.groups
        claims = self._read_table("claims", *COLUMNS)
        opening.write_comparison(self.section, claims, simulated, set(districts) == set(DISTRICTS))
        if self._has_table("gains"):
            opening.write_gains(self.section, self._read_table("gains", "priors", "status"))

    def write_model(self) -> None:
        """Write the posterior, and the model's graph."""
        opening.write_posterior(self.section)
        self.section.appendix.heading("The publication's tables and figures, from our fits", 1)
        self.section.appendix.figure(
            "graph",
            figures.plot_model_graph(),
            "Hibermimo as a directed graph (the publication's Figure 1). Grey nodes are observed, "
            "dashed ones are functions of their parents, and squares are the priors' constants.",
        )

    def write_coefficients(self) -> None:
        """Write the publication's Tables 1 to 4 from our fits."""
        _, design = load_encoded(self.summary.layout.get_encoded_directory(HIBERMIMO))
        hibermimo_fit = self._fits[HIBERMIMO]
        coefficient_section.write_indicators(
            self.section, self.summary.study, hibermimo_fit, design
        )
        coefficient_section.write_bbmarm_estimates(self.section.appendix, self._fits[BBMARM])
        coefficient_section.write_hibermimo_estimates(self.section.appendix, hibermimo_fit)

    def write_convergence(self) -> None:
        """Write the chain diagnostics, and the comparison of the samplers."""
        coda = self._read_table("coda", "model", "kind")
        convergence_section.write_convergence(self.section.appendix, self._fits[HIBERMIMO], coda)
        if self._has_table("samplers"):
            samplers = self._read_table("samplers", "model", "method", "status")
            convergence_section.write_sampler_comparison(self.section.appendix, samplers)

    def write_waic(self) -> None:
        """Write both readings of WAIC (the publication's Table 5)."""
        section, rows = self.section.appendix, self._read_table("waic", "model", "labels")
        summed, given = (rows[rows["labels"] == r].set_index("model") for r in ("summed", "given"))
        difference, se = (summed[key][HIBERMIMO] for key in ("difference", "se_diff"))
        outcome = "Hibermimo ties with BBMARM"
        if abs(difference) > TIE_THRESHOLD * se:
            outcome = "Hibermimo beats BBMARM" if difference < 0 else "BBMARM beats Hibermimo"
        result = fill_template(
            "{outcome}: with the labels summed out, Hibermimo's WAIC is {size:,.1f} {side}, with a "
            "standard error of {se:.1f}. The publication has it {theirs:,.1f} lower.",
            outcome=outcome,
            size=abs(difference),
            side="lower" if difference < 0 else "higher",
            se=se,
            theirs=published.WAIC[BBMARM] - published.WAIC[HIBERMIMO],
        )
        lead = fill_template(
            "The publication does not say whether its WAIC scores an outcome given the "
            "applicant's component or with the component summed out, so {table} has both.",
            table=section.ref("tbl", "waic_both"),
        )
        section.heading("WAIC")
        section.add_paragraph([lead, result])
        if not self._has_table("gains"):
            self.section.add_finding(result)
        table = pd.DataFrame({"Model": summed.index, "Published": published.WAIC}, summed.index)
        for column_title, reading in (("Labels summed", summed), ("Labels given", given)):
            table[column_title] = reading["waic"]
            table[f"Less BBMARM's, {column_title.split()[1]}"] = [
                "" if name == BBMARM else f"{format_number(waic_difference, '+,.1f')} ({error:.1f})"
                for name, waic_difference, error in zip(
                    reading.index, reading["difference"], reading["se_diff"], strict=True
                )
            ]
        section.table(
            "waic_both",
            table,
            "WAIC, where smaller is better (the publication's Table 5), and each difference from "
            "BBMARM with its standard error. The two readings agree for a model without labels.",
            dict.fromkeys(table.columns, ",.1f"),
            csv="tables/waic.csv",
        )
        self._write_hidden_labels(given)

    def _write_hidden_labels(self, given: pd.DataFrame) -> None:
        """Write how BBMARM changes without its labels, if the study has that model."""
        hidden = find_variants(self.summary.study).hidden
        if not hidden:
            return
        section, directory = self.section.appendix, self.summary.layout.get_model_directory(hidden)
        section.heading("What the labels are worth")
        lead = fill_template("The model {name} is BBMARM with the labels hidden.", name=hidden)
        record = read_record(directory)
        if record.status == "failed":
            section.add_paragraph([lead, fill_template("Its chains did not converge.")])
            return
        result = fill_template(
            "Its first weight is {hidden}, against {known} with the labels (95% HPD intervals). "
            "Its WAIC differs by "
            "{waic_difference:+,.1f} (standard error {se:.1f}) "
            "from that of BBMARM given the labels.",
            hidden=format_first_weight(load_with_hpd_intervals(directory)),
            known=format_first_weight(self._fits[BBMARM]),
            waic_difference=given["difference"][hidden],
            se=given["se_diff"][hidden],
        )
        unidentified = fill_template(
            "Its components are not identified: a mixture of single yes/no outcomes is itself one "
            "yes/no outcome, so it is the labels that tell the components apart."
        )
        section.add_paragraph([lead, result] if record.identified else [lead, result, unidentified])

    def write_accuracy(self) -> None:
        """Write the accuracy in each district, beside that of the majority class."""
        section, rows = (
            self.section.appendix,
            self._read_table("district_accuracy", "model", "district"),
        )
        rows_by_model = {name: rows[rows["model"] == name].reset_index() for name in TITLES}
        overall = rows_by_model[HIBERMIMO].iloc[-1]
        has_folds = not np.isnan(overall["held_out"])
        result = fill_template(
            "Hibermimo predicts {ours:.1%} of the outcomes rightly {where}, and guessing each "
            "district's majority gets {majority:.1%}.",
            ours=overall["held_out" if has_folds else "fitted_summed"],
            where="out of sample" if has_folds else "in sample",
            majority=overall["majority"],
        )
        lead = fill_template(
            "The publication's “compliance” of about 90% is not defined. {table} reads it as the "
            "share of outcomes that are predicted rightly at a threshold of one half.",
            table=section.ref("tbl", "accuracy_by_district"),
        )
        section.heading("Accuracy in each district")
        section.add_paragraph([lead, result])
        self.section.add_finding(result)
        table = rows_by_model[HIBERMIMO][["district", "majority"]].rename(columns=str.capitalize)
        kinds = {"fitted_given": "labelled", "fitted_summed": "fitted", "held_out": "held out"}
        for name, title in TITLES.items():
            for column, column_title in kinds.items():
                table[f"{title}, {column_title}"] = rows_by_model[name][column]
        section.table(
            "accuracy_by_district",
            table.dropna(axis="columns", how="all"),
            "Accuracy beside that of guessing the district's majority: on the fitted applicants "
            "with their labels and without them"
            + (", and on held-out folds" if has_folds else "")
            + ".",
            dict.fromkeys(table.columns, ".1%"),
            csv="tables/district_accuracy.csv",
        )

    def write_recovery(self) -> None:
        """Write the estimates against the generator's coefficients, if those are known."""
        if not self._has_table("recovery"):
            return
        section, rows = (
            self.section.appendix,
            self._read_table("recovery", "parameter", "component"),
        )
        summary = self._read_table("recovery_summary", "parameter", "component")
        gammas, betas = (rows[rows["parameter"] == name] for name in ("gamma", "beta"))
        source = fill_template(
            "The generator takes each district's coefficients from the publication's Table 3 and "
            "applies them to standardised numeric columns. Most of them differ between districts "
            "by about 0.002, which leaves a hierarchical model next to nothing to gain. They come "
            "from no regression on the indicators, so there is no true $\\gamma$ to recover."
            if gammas.empty
            else "The generator draws each district's coefficients from Hibermimo itself, about "
            "the means of the publication's Table 3."
        )
        result = [
            fill_template(
                "Hibermimo's 95% HPD intervals cover {share:.1%} of the generator's {count} "
                "{what}, and the estimates' correlation with them is {r:.2f}.",
                share=part["covered"].mean(),
                count=len(part),
                what=description,
                r=part["estimate"].corr(part["truth"]),
            )
            for description, part in (
                ("district coefficients", betas),
                ("indicators' gammas", gammas),
            )
            if len(part)
        ]
        pointer = fill_template(
            "{figure} and {table} set the estimates against the truth.",
            figure=section.ref("fig", "against_generator"),
            table=section.ref("tbl", "coverage"),
        )
        section.heading("Estimates against the generator")
        section.add_paragraph([source, pointer, *result])
        section.figure(
            "against_generator",
            figures.plot_recovery(rows),
            "Hibermimo's estimates against the generator's coefficients. Orange squares are "
            "intervals that miss.",
        )
        names = {"truth_sd": "Sd of the truth", "rmse": "RMSE"}
        section.table(
            "coverage",
            summary.rename(columns=lambda name: names.get(name, name.capitalize())),
            "Coverage of the 95% HPD intervals, and how the estimates follow the truth. The "
            "slope of their regression on it is below 1 where a prior shrinks them, and above 1 "
            "where a wide one lets many coefficients overfit.",
            {"Coverage": ".1%"},
            csv="tables/recovery_summary.csv",
        )

"""The sentences and captions on latent classes agree with the fit. The data are simulated."""

import pandas as pd
import pytest
from documents import DraftSection, render_plain_text
from latent_classes import ITEMS, simulate_item_table

import hibermimo
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.supplement.components import write_components
from hibermimo.report.supplement.effects import write_effects
from hibermimo.study.schema import DataSpec
from hibermimo.study.text import Wording

PEOPLE = simulate_item_table(400).assign(weight=lambda rows: 1 + rows.index % 3)


def write_text(directory, write_section, **keys):
    """Fit two classes with `keys`; return the fit and the text that `write_section` adds."""
    fit = hibermimo.fit(PEOPLE, outcome=ITEMS, components=2, method="ml", **keys)
    data, design = DataSpec(rows="rows.csv", outcome=ITEMS), fit.answer_source.rows.design
    section = DraftSection(directory)
    write_section(
        section, FitSummary("m", data, "summed", fit, design, pd.DataFrame(), {}, Wording())
    )
    return fit, render_plain_text(section.markdown)


@pytest.mark.parametrize("keys", [{}, {"weights": "weight"}])
def test_item_fit_sentences_name_the_valid_tests(tmp_path, keys):
    fit, text = write_text(tmp_path, write_components, **keys)
    assert f"G² is {fit.item_fit.value[0]:.1f} on 20 degrees of freedom" in text
    assert ("we give no p-value" in text) == ("design-based score test" in text) == bool(keys)
    count = (fit.item_residuals.residual > 4).sum()
    assert f"above 4 for {count} of 10 pairs of items, where chance alone would give 0.5" in text


def test_curve_caption_describes_the_membership_panel(tmp_path):
    text = write_text(tmp_path, write_effects, membership={"predictors": "ill"})[1]
    assert "A panel of class membership has the average probability of each class" in text

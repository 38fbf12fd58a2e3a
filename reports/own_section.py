# %% [markdown]
# # Effects in every model
#
# Copy this notebook beside your study file, list it under `text.sections`, and run the study with
# `--run-notebooks`. Its Markdown cells and what its code displays become a section of the article.
# They can quote numbers, such as the {{ rows }} rows, and refer to @tbl-all-effects.

# %% tags=["parameters"]
results = "results/study"
study_file = "study.yaml"

# %%
from pathlib import Path

import pandas as pd
from IPython.display import Markdown

import hibermimo

ranking = pd.read_csv(Path(results, "comparison.csv"), dtype={"model": str})
usable = ranking.loc[ranking["status"] == "ok", "model"]
fits = {name: hibermimo.load(Path(results, "models", name)) for name in usable}

# %%
Markdown(f"Of the {len(ranking)} fits, {len(fits)} can be interpreted.")

# %% caption="Average effects in each model, in percentage points." label="tbl-all-effects"
effects = pd.concat({name: fit.effects for name, fit in fits.items()}, names=["model"])
effects = effects[effects["component"] == ""].reset_index()
effects[["model", "predictor", "level", "reference", "estimate", "lower", "upper"]].round(1)

# %% caption="Predictive checks of the first of these models." label="fig-own-checks"
fits[usable.iloc[0]].plot("checks")

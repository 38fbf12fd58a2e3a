# %% [markdown]
# # The supplement’s overview
#
# A copy of this notebook takes its place when it is named under `text.templates.overview`.

# %%
from hibermimo.paper import Overview

# %% tags=["parameters"]
study = "study.yaml"
results = "results/study"
destination = "pages"
quick = False

# %%
overview = Overview(study, results, destination, quick)

# %%
overview.algorithms()
overview.scores()
overview.classification()
overview.save()

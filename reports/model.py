# %% [markdown]
# # One model in the supplement
#
# This runs once for each model. A copy takes its place when named under `text.templates.model`.

# %%
from hibermimo.paper import ModelPages

# %% tags=["parameters"]
model = "logistic"
study = "study.yaml"
results = "results/study"
destination = "pages"
quick = False

# %%
pages = ModelPages(model, study, results, destination, quick)

# %%
pages.equations()
pages.convergence()

# %%
pages.estimates()
pages.effects()

# %%
pages.checks()
pages.coda()
pages.save()

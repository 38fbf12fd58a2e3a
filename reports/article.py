# %% [markdown]
# # The article
#
# To reorder, drop or add parts, copy this notebook beside your study file, name it under
# `text.templates.article`, and run the study with `--run-notebooks`.

# %%
from hibermimo.paper import Article

# %% tags=["parameters"]
study = "study.yaml"
results = "results/study"
destination = "pages"
quick = False

# %%
article = Article(study, results, destination, quick)

# %%
article.data()
article.methods()

# %%
article.heading("Results", 1, "results")
article.comparison()
article.estimates()
article.questions()
article.prediction()

# %%
article.abstract()
article.save()

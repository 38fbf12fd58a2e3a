# %% [markdown]
# # The simulation study of Karras et al., rebuilt

# %%
from hibermimo.examples.karras import section as parts
from hibermimo.paper import Pages

# %% tags=["parameters"]
study = "config/karras.yaml"
results = "results/karras"
destination = "pages"
quick = False

# %%
section = Pages(study, results, destination, quick)

# %%
parts.write_comparison(section, section.summary.layout)

# %%
parts.write_first_experiment(section.appendix, section.summary.layout)
parts.write_running_means(section.appendix, section.summary.layout)
parts.write_squared_errors(section.appendix, section.summary.layout)

# %%
section.save()

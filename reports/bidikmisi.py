# %% [markdown]
# # Suryaningtyas et al. (2021), rebuilt

# %%
from hibermimo.examples.scholarship.section import ScholarshipWriter
from hibermimo.paper import Pages

# %% tags=["parameters"]
study = "config/bidikmisi.yaml"
results = "results/bidikmisi"
destination = "pages"
quick = False

# %%
section = Pages(study, results, destination, quick)
writer = ScholarshipWriter(section, section.summary)

# %%
writer.write_comparison()
writer.write_model()

# %%
if writer.has_fits:
    writer.write_waic()
    writer.write_accuracy()
    writer.write_coefficients()
    writer.write_recovery()
    writer.write_convergence()

# %%
section.save()

# `snakemake --cores 2` builds every study directly in config/.
include: "workflow/Snakefile"


# Snakemake takes no default target from an included file.
rule papers:
    default_target: True
    input:
        rules.all.input,
    localrule: True

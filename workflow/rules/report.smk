rule provenance:
    """Record the digests of the inputs and the code, the versions and the seed."""
    input:
        get_inputs(steps.PROVENANCE),
    output:
        get_outputs(steps.PROVENANCE),
    log:
        "{results}/logs/provenance.log",
    localrule: True
    params:
        digest=studies.get_digest(steps.PROVENANCE),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule notebook:
    """Run one section's notebook with papermill."""
    input:
        get_inputs(steps.NOTEBOOK),
    output:
        get_outputs(steps.NOTEBOOK),
    log:
        "{results}/logs/notebook-{section}.log",
    resources:
        **studies.get_resources(steps.NOTEBOOK),
    params:
        digest=studies.get_digest(steps.NOTEBOOK),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule paper:
    """Render the article and its supplement with Quarto, and collect their tables/ and figures/."""
    input:
        get_inputs(steps.PAPER),
    output:
        get_outputs(steps.PAPER),
    log:
        "{results}/logs/paper.log",
    localrule: True
    threads: studies.get_threads(steps.PAPER)
    params:
        digest=studies.get_digest(steps.PAPER),
    run:
        studies.run_rule(rule, wildcards, threads, log)

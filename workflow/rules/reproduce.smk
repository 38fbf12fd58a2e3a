from hibermimo.examples.extension import REPLICATES, REPRODUCE


rule replicates:
    """Run one batch of replicates of a published simulation."""
    input:
        get_inputs(REPLICATES),
    output:
        get_outputs(REPLICATES),
    log:
        "{results}/logs/replicates-{batch}.log",
    resources:
        **studies.get_resources(REPLICATES),
    params:
        digest=studies.get_digest(REPLICATES),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule reproduce:
    """Test a published paper's claims against the results."""
    input:
        get_inputs(REPRODUCE),
    output:
        get_outputs(REPRODUCE),
    log:
        "{results}/logs/reproduce.log",
    localrule: True
    params:
        digest=studies.get_digest(REPRODUCE),
    run:
        studies.run_rule(rule, wildcards, threads, log)

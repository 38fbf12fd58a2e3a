rule preprocess:
    """Join the group table, code the event and handle missing values."""
    input:
        get_inputs(steps.PREPROCESS),
    output:
        get_outputs(steps.PREPROCESS),
    log:
        "{results}/logs/preprocess.log",
    localrule: True
    params:
        digest=studies.get_digest(steps.PREPROCESS),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule encode:
    """Dummy-code one model's predictors, and store the encoder."""
    input:
        get_inputs(steps.ENCODE),
    output:
        get_outputs(steps.ENCODE),
    log:
        "{results}/logs/encode-{model}.log",
    localrule: True
    params:
        digest=studies.get_digest(steps.ENCODE),
    run:
        studies.run_rule(rule, wildcards, threads, log)

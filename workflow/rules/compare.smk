rule score:
    """Compute WAIC and PSIS-LOO of one sampled fit, for each row or group."""
    input:
        get_inputs(steps.SCORE),
    output:
        get_outputs(steps.SCORE),
    log:
        "{results}/logs/score-{model}.log",
    resources:
        **studies.get_resources(steps.SCORE),
    params:
        digest=studies.get_digest(steps.SCORE),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule fold:
    """Fit one model without one fold, and score that fold."""
    input:
        get_inputs(steps.FOLD),
    output:
        get_outputs(steps.FOLD),
    log:
        "{results}/logs/fold-{model}.{fold}.log",
    threads: studies.get_threads(steps.FOLD)
    resources:
        **studies.get_resources(steps.FOLD),
    params:
        digest=studies.get_digest(steps.FOLD),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule baseline:
    """Train a random forest or SMOTE-bagging without one fold, and score that fold."""
    input:
        get_inputs(steps.BASELINE),
    output:
        get_outputs(steps.BASELINE),
    log:
        "{results}/logs/baseline-{baseline}.{fold}.log",
    resources:
        **studies.get_resources(steps.BASELINE),
    params:
        digest=studies.get_digest(steps.BASELINE),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule bootstrap:
    """Draw a batch of data sets with one component fewer, and fit both models to each."""
    input:
        get_inputs(steps.BOOTSTRAP),
    output:
        get_outputs(steps.BOOTSTRAP),
    log:
        "{results}/logs/bootstrap-{model}.{batch}.log",
    resources:
        **studies.get_resources(steps.BOOTSTRAP),
    params:
        digest=studies.get_digest(steps.BOOTSTRAP),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule compare:
    """Rank the models."""
    input:
        get_inputs(steps.COMPARE),
    output:
        get_outputs(steps.COMPARE),
    log:
        "{results}/logs/compare.log",
    localrule: True
    params:
        digest=studies.get_digest(steps.COMPARE),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule classify:
    """Measure how well the models and the baselines classify held-out rows."""
    input:
        get_inputs(steps.CLASSIFY),
    output:
        get_outputs(steps.CLASSIFY),
    log:
        "{results}/logs/classify.log",
    localrule: True
    params:
        digest=studies.get_digest(steps.CLASSIFY),
    run:
        studies.run_rule(rule, wildcards, threads, log)

rule compile:
    """Compile a Stan program into the user's cache, which all studies share."""
    output:
        update(f"{studies.program_directory}/{{key}}/{{program,[a-z]+}}"),
    log:
        f"{studies.program_directory}/{{key}}/{{program}}.log",
    resources:
        mem_mb=4000,
        runtime=20,
    run:
        studies.compile_program(wildcards.program, log)


rule fit:
    """Fit one model. Its chains are its threads, and it retries by itself."""
    input:
        get_inputs(steps.FIT),
    output:
        get_outputs(steps.FIT),
    log:
        "{results}/logs/fit-{model}.log",
    threads: studies.get_threads(steps.FIT)
    resources:
        **studies.get_resources(steps.FIT),
    params:
        digest=studies.get_digest(steps.FIT),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule diagnose:
    """Run the CODA tests on a fit's chains, or tabulate its search for a maximum."""
    input:
        get_inputs(steps.DIAGNOSE),
    output:
        get_outputs(steps.DIAGNOSE),
    log:
        "{results}/logs/diagnose-{model}.log",
    resources:
        **studies.get_resources(steps.DIAGNOSE),
    params:
        digest=studies.get_digest(steps.DIAGNOSE),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule answer:
    """Compute the effects, predicted curves and predictive checks of one fit."""
    input:
        get_inputs(steps.ANSWER),
    output:
        get_outputs(steps.ANSWER),
    log:
        "{results}/logs/answer-{model}.log",
    resources:
        **studies.get_resources(steps.ANSWER),
    params:
        digest=studies.get_digest(steps.ANSWER),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule question:
    """Estimate an effect or an average that the study asks for, from a stored fit."""
    input:
        get_inputs(steps.QUESTION),
    output:
        get_outputs(steps.QUESTION),
    log:
        "{results}/logs/question-{question}.log",
    resources:
        **studies.get_resources(steps.QUESTION),
    params:
        digest=studies.get_digest(steps.QUESTION),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule profile:
    """Describe a mixture's classes on columns outside its model, corrected for misclassification."""
    input:
        get_inputs(steps.PROFILE),
    output:
        get_outputs(steps.PROFILE),
    log:
        "{results}/logs/profile-{model}.log",
    resources:
        **studies.get_resources(steps.PROFILE),
    params:
        digest=studies.get_digest(steps.PROFILE),
    run:
        studies.run_rule(rule, wildcards, threads, log)


rule failed:
    """A target while a stored fit has failed, so that even an idle run exits with status 3."""
    output:
        touch(f"{{results}}/{steps.RELATIVE_LAYOUT.failure_marker}"),
    localrule: True

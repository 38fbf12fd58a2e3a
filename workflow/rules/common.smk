import os


def get_targets(wildcards):
    """Return the result files of the default studies."""
    paths = []
    for results in studies.default_directories:
        paths += get_paths(results, studies.get_plan(results).select_targets(studies.include_paper))
        if studies.needs_failure_marker(results):
            paths.append(f"{results}/{steps.RELATIVE_LAYOUT.failure_marker}")
    return paths


def get_outputs(step):
    """Return the step's output patterns, with the one for `snakemake --report` marked."""
    patterns = {path: f"{{results}}/{path.as_posix()}" for path in step.outputs}
    if step.report_output:
        patterns[step.report_output] = report(patterns[step.report_output], category="{results}")
    return list(patterns.values())


def get_inputs(step):
    """Return the input function that lists everything that a job's StepSpec declares."""

    def get_job_inputs(wildcards):
        results, spec = wildcards.results, studies.get_spec(step.name, wildcards)
        return [
            *get_paths(results, spec.inputs),
            *get_partial_inputs(results, spec),
            *get_stan_program(results, spec),
            *get_user_files(spec),
        ]

    return get_job_inputs


def get_paths(results, specs):
    """Return the output files of the jobs `specs` in the directory `results`."""
    return [f"{results}/{name}" for spec in specs for name in spec.outputs]


def get_partial_inputs(results, spec):
    """Return the files that the job reads a part of, unless that part is unchanged.

    `ancient` cannot express this: below an ancient input that is rebuilt, Snakemake ignores every
    job's digest. So it is used only where the workflow is drawn or listed, and nothing is rebuilt.
    """
    upstream_specs = spec.partial_inputs
    paths = get_paths(results, upstream_specs)
    if not paths or any(map(studies.is_forced, upstream_specs)) or studies.is_stale(results, spec):
        return paths
    if studies.is_executing or any(studies.is_stale(results, other) for other in upstream_specs):
        return []
    return ancient(paths)


def get_stan_program(results, spec):
    """Return the job's compiled program. Compiling it again, after cache loss, refits nothing."""
    path = spec.stan_executable
    if path is None:
        return []
    if studies.is_stale(results, spec):
        return [str(path)]
    return ancient([str(path)]) if path.exists() and not studies.is_executing else []


def get_user_files(spec):
    """Return the user's files as ancient: the digest covers their content, so times are ignored."""
    paths = map(os.path.relpath, spec.user_files)
    # Snakemake would read braces as a wildcard.
    return ancient([path for path in paths if "{" not in path])

"""Smallest bulk ESS for each CPU second, warm-up included and compiling not.

Every tool gets the same standardised columns and priors, and is judged on the same parameters:
those of estimates.csv or, where the components are unidentified, the predicted probabilities.
"""

import shutil
from functools import partial

import cmdstanpy
import datasets
import numpy as np
import pandas as pd
from simulation import build_test_model

from benchmarks.common import Measurement, run_peer
from hibermimo.diagnostics.table import compute_convergence
from hibermimo.engines.stan.compilation import ensure_executable
from hibermimo.engines.timing import get_cpu_seconds
from hibermimo.examples import surveys
from hibermimo.examples.scholarship.tables import (
    INDICATORS,
    LEVELS,
    NUMERIC,
    build_bidikmisi_tables,
    build_province_tables,
)
from hibermimo.fitting.fit import fit_model
from hibermimo.fitting.relabel import relabel_components, select_probe_rows
from hibermimo.likelihood.probabilities import compute_probabilities
from hibermimo.model.linear_predictor import build_effect_design
from hibermimo.model.parameters import compute_hierarchical_effects, from_standardised
from hibermimo.study.priors import LEARNED_DF

MEASURE = "bulk ESS a CPU second"
APPLICANT, DISTRICT = " + ".join([*LEVELS, *NUMERIC]), " + ".join(INDICATORS)
KNOWN = {"components": 2, "membership": {"per": "row", "known": "condition"}}
LEARNED = {"predictors": APPLICANT, "varying": "all", "group_predictors": DISTRICT} | KNOWN
# brms has no learned scales.
HIBERMIMO = LEARNED | {"priors": {"slope_sigma": "half_normal(1)", "interaction": "normal(0, 1)"}}
BBMARM = {"predictors": f"{APPLICANT} + {DISTRICT}"} | KNOWN


def load_applicants(example):
    return pd.merge(*example().values())


def build_scholarship_model(example, keys):
    return build_test_model(load_applicants(example), outcome="accepted", group="district", **keys)


def build_distinct_components():
    """Simulated rows whose components differ enough for the data to tell them apart."""
    rng, beta = np.random.default_rng(0), np.array([[3.0, 2, 0, 0], [-2, 0, 3, 2]])
    x, z = rng.normal(size=(2100, 4)), rng.choice(2, 2100, p=[0.6, 0.4])
    frame = pd.DataFrame(x, columns=list("abcd")).assign(y=rng.logistic((x * beta[z]).sum(1)) > 0)
    latent = {"components": 2, "membership": {"per": "row"}}
    return build_test_model(frame, group=None, predictors="a + b + c + d", **latent)


def build_survey_model(name, group, predictors, **keys):
    return build_test_model(
        datasets.load_dataset(name), outcome="y", group=group, predictors=predictors, **keys
    )


def build_prenatal_model():
    """The Hibermimo model of config/prenatal.yaml."""
    frame = pd.merge(*surveys.build_prenatal_tables().values())
    return build_test_model(
        frame.assign(y=frame["prenat"] == "Modern"), group="community", varying="all",
        predictors="momEd + husEd + husEmpl + TV", group_predictors="pcInd81 + ssDist",
        components=2, membership={"per": "row", "known": "ethnicity"},
    )  # fmt: skip


PROBLEMS = {
    "prenatal": build_prenatal_model,
    "bdf-hibermimo": partial(
        build_survey_model,
        "bdf",
        "school",
        "iq_verb + ses10 + minority",
        varying="all",
        group_predictors="school_ses",
        components=2,
        membership={"per": "row", "known": "sex"},
    ),
    "hibermimo": partial(build_scholarship_model, build_bidikmisi_tables, HIBERMIMO),
    "hibermimo-learned": partial(build_scholarship_model, build_bidikmisi_tables, LEARNED),
    "province": partial(build_scholarship_model, build_province_tables, LEARNED),
    "one-factor": partial(
        build_survey_model, "bdf", "school", "iq_verb + ses10 + school_ses + (1 | school)"
    ),
    "correlated": partial(
        build_survey_model,
        "contraception",
        "district",
        "age10 + urban + child + (1 + urban | district)",
    ),
    "nested": partial(
        build_survey_model,
        "guimmun",
        "comm",
        "kid2p + mom_schooled + rural + pcind81 + (1 | comm/mom)",
    ),
    "crossed": partial(
        build_survey_model, "verbagg", "id", "anger5 + male + (1 | id) + (1 | item)"
    ),
    "crossed-large": partial(
        build_survey_model,
        "insteval",
        "student",
        "service + lecture_age + (1 | student) + (1 | lecturer)",
    ),
    "bbmarm-known": partial(build_scholarship_model, build_bidikmisi_tables, BBMARM),
    "bbmarm-latent": partial(
        build_scholarship_model, build_bidikmisi_tables, BBMARM | {"membership": {"per": "row"}}
    ),
    "latent-distinct": build_distinct_components,
    "latent-groups": partial(
        build_survey_model,
        "verbagg",
        "id",
        "scold + shout + self_blame + mode_do",
        varying="intercept",
        components=2,
        membership={"per": "group"},
    ),
}
SCRIPTS = {"nutpie": "pymc_model.py", "walnutpie": "pymc_model.py", "numpyro": "numpyro_model.py"}
CASES = {name: [*SCRIPTS, *["brms"] * (name == "hibermimo")] for name in PROBLEMS}


def measure_case(case, tool, seed, work_directory):
    """Return one tool's smallest bulk ESS per CPU second, and its posterior means."""
    model, design = PROBLEMS[case]()
    if tool == "hibermimo":
        fit = fit_model(model, design, seed, cores=1, name=case)
        print(f"{case}: {fit.status} after {len(fit.record.attempts)} attempt(s)")
        parameters, chains, seconds = fit.draws.sample, fit.record.chains, fit.record.cpu_seconds
    else:
        problem = _build_peer_data(model, design)
        draws = (_sample_brms if tool == "brms" else partial(_sample_python_peer, tool))(
            problem, seed, work_directory
        )
        seconds = float(draws.pop("seconds"))
        chains = len(next(iter(draws.values())))
        parameters = relabel_components(model, _convert_peer_draws(model, draws), design)
    if case == "bbmarm-latent":
        compared = compute_probabilities(model, parameters, select_probe_rows(design))[0].T
    else:
        compared = model.layout.flatten_parameters(parameters)
        # A group's intercept in a component that it is not in means something else to each tool.
        compared = compared[
            :, (model.layout.build_table()["group"] == "") | (not model.spec.per_group)
        ]
    ess = compute_convergence(compared.reshape(chains, -1, compared.shape[1]))[
        "ess_bulk"
    ].to_numpy()
    rate = float(ess.min() / seconds)
    return Measurement(
        rate, rate, list(compared.mean(axis=0)), list(compared.std(axis=0) / np.sqrt(ess))
    )


def _build_peer_data(model, design):
    """Return the standardised arrays and prior scales that the peers' models read."""
    sd, label = model.priors.coefficient_sd, design.label * (model.spec.components > 1)
    priors = {
        "beta_sd": sd[:, model.layout.non_hierarchical_terms, 0],
        "sigma_sd": np.array([prior.arguments[0] for prior in model.priors.sigma_priors]),
        "sigma_is_learned": model.priors.is_learned_sigma,
        "scale_width": np.array(
            [model.priors[n].arguments[0] for n in model.priors.learned_scales]
        ),
        "scale_df": LEARNED_DF,
    }
    x = model.x_scaling.standardise_columns(design.x)[
        :, [*model.layout.non_hierarchical_terms, *model.layout.hierarchical_terms]
    ]
    if model.random_terms and not len(model.layout.hierarchical_terms):
        return priors | {
            "x": x,
            "y": design.successes,
            "z": build_effect_design(model, design),
            "level": design.level[:, model.effect_random_terms],
            "is_correlated": model.correlated_pair_count > 0,
        }
    group = design.level.sum(axis=1)
    order = np.lexsort((group, label))
    return priors | {
        "x": x[order],
        "w": model.w_scaling.standardise_columns(design.w[np.unique(group, return_index=True)[1]]),
        "y": design.successes[order],
        "group": group[order],
        "label": label[order],
        "per_group": model.spec.per_group,
        "gamma_sd": sd[:, model.layout.hierarchical_terms],
        "gamma_is_learned": model.priors.is_learned_coefficient[model.layout.hierarchical_terms],
    }


def _sample_python_peer(tool, problem, seed, work_directory):
    np.savez(work_directory / "problem.npz", **problem)
    run_peer(
        SCRIPTS[tool], work_directory / "problem.npz", seed, work_directory / "draws.npz", tool
    )
    return dict(np.load(work_directory / "draws.npz"))


def _sample_brms(problem, seed, work_directory):
    """Sample brms's program under our CmdStan, once for each known component."""
    x, w, label = problem["x"], problem["w"][problem["group"]], problem["label"]
    crossed = pd.DataFrame((x[:, :, None] * w[:, None]).reshape(len(x), -1)).add_prefix("c")
    priors = [
        pd.DataFrame({"class": "b", "coef": crossed.columns, "sd": problem["gamma_sd"][0].ravel()}),
        pd.DataFrame({"class": "sd", "coef": crossed.columns[:: w.shape[1]]}).assign(
            sd=problem["sigma_sd"]
        ),
    ]
    pd.concat(priors).to_csv(work_directory / "priors.csv", index=False)
    parts, seconds, chains, length = [], 0.0, 2, 1000
    for c in np.unique(label):
        rows = crossed.assign(y=problem["y"], group=problem["group"])[label == c]
        rows.to_csv(work_directory / "rows.csv", index=False)
        run_peer(
            "brms_program.R",
            work_directory / "rows.csv",
            work_directory / "priors.csv",
            work_directory,
        )
        program = cmdstanpy.CmdStanModel(exe_file=ensure_executable(work_directory / "brms.stan"))
        start_time = get_cpu_seconds()
        fit = program.sample(
            work_directory / "data.json", chains=chains, parallel_chains=1, iter_warmup=500,
            iter_sampling=length, seed=seed, show_progress=False, output_dir=work_directory / "out",
        )  # fmt: skip
        seconds += get_cpu_seconds() - start_time
        variables = fit.stan_variables()
        shutil.rmtree(work_directory / "out")
        gamma = variables["b"].reshape(-1, *problem["gamma_sd"].shape[1:])
        effects = np.dstack([variables[f"r_1_{k + 1}"] for k in range(x.shape[1])])
        parts.append((gamma, variables["sd_1"], problem["w"] @ gamma.swapaxes(1, 2) + effects))
    stacked = [np.stack(arrays, axis=1) for arrays in zip(*parts, strict=True)]
    weight = np.random.default_rng(seed).dirichlet(1 + np.bincount(label), chains * length)
    named = zip(("gamma", "sigma", "by_group", "weight"), [*stacked, weight], strict=True)
    return {name: a.reshape(chains, length, *a.shape[1:]) for name, a in named} | {
        "seconds": seconds
    }


def _convert_peer_draws(model, by_chain):
    """Return a peer's standardised draws, by (chain, draw, ...), as model parameters."""
    draws = {name: values.reshape(-1, *values.shape[2:]) for name, values in by_chain.items()}
    coefficients = np.zeros((len(next(iter(draws.values()))), *model.priors.coefficient_sd.shape))
    if "beta" in draws:
        coefficients[:, :, model.layout.non_hierarchical_terms, 0] = draws["beta"]
    if "gamma" in draws:
        coefficients[:, :, model.layout.hierarchical_terms] = draws["gamma"]
    log_odds = np.log(draws["weight"])[..., None] if "weight" in draws else None
    if "effects" in draws:
        edges = np.cumsum(
            [len(term.levels) * len(term.effect_columns) for term in model.random_terms]
        )
        effects = [
            term_effects.reshape(len(term_effects), 1, -1, len(term.levels)).swapaxes(2, 3)
            for term, term_effects in zip(
                model.random_terms, np.split(draws["effects"], edges, 1), strict=False
            )
        ]
    else:
        effects = compute_hierarchical_effects(model, coefficients, draws.get("by_group"))
    others = {name: draws.get(name) for name in ("prior_scale", "correlation")}
    return from_standardised(model, coefficients, draws.get("sigma"), effects, log_odds, **others)

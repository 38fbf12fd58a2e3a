"""The shared model in PyMC, compiled by Numba: problem.npz seed draws.npz nutpie|walnutpie."""

import sys
import time

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import shared_model
import walnutpie
from shared_model import CHAINS, DRAWS, KEPT
from walnutpie.pyfunc import logp_cfunc_type


class PyMcOperations:
    softplus, logaddexp, log, dot = pt.softplus, pt.logaddexp, pt.log, pt.dot
    where, concatenate = pt.where, pt.concatenate
    record, factor, dirichlet, uniform = pm.Deterministic, pm.Potential, pm.Dirichlet, pm.Uniform
    half_normal, half_t = pm.HalfNormal, pm.HalfStudentT

    @staticmethod
    def sample_normal(name, sd):
        return pm.Normal(name, 0, sd)

    @staticmethod
    def sum_by_group(values, group, groups):
        return pt.zeros(groups)[group].inc(values)


def sample_with_nutpie(model, compiled, seed):
    start_time = time.process_time()
    trace = nutpie.sample(
        compiled, chains=CHAINS, draws=DRAWS, cores=1, seed=seed, save_warmup=False,
        progress_bar=False,
    )  # fmt: skip
    seconds = time.process_time() - start_time
    return seconds, {n: trace.posterior[n].to_numpy() for n in KEPT if n in trace.posterior}


def sample_with_walnutpie(model, compiled, seed):
    """Sample with the gradient that nutpie compiled. The warm-up's length is walnutpie's choice."""
    gradient = logp_cfunc_type(compiled.compiled_logp_func.address)
    start_time = time.process_time()
    chains = walnutpie.walnuts_pyfunc(
        (gradient, compiled.user_data.ctypes.data),
        num_params=compiled.n_dim, num_chains=CHAINS, seed=seed, init_radius=1,
        min_sampling_iter=DRAWS, max_sampling_iter=DRAWS,
    )  # fmt: skip
    seconds = time.process_time() - start_time
    names, start = [name for name in KEPT if name in model.named_vars], model.initial_point()
    outputs = model.replace_rvs_by_values([model[name] for name in names])
    expand = pytensor.function(model.value_vars, outputs, on_unused_input="ignore")
    shapes = [start[value.name].shape for value in model.value_vars]
    edges = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1]
    draws = [
        expand(*map(np.reshape, np.split(np.asarray(point), edges), shapes, strict=True))
        for chain in chains
        for point in chain
    ]
    by_name = zip(names, map(np.array, zip(*draws, strict=True)), strict=True)
    return seconds, {
        name: values.reshape(CHAINS, DRAWS, *values.shape[1:]) for name, values in by_name
    }


if __name__ == "__main__":
    with pm.Model() as model:
        shared_model.define_model(PyMcOperations, dict(np.load(sys.argv[1])))
    sample = {"nutpie": sample_with_nutpie, "walnutpie": sample_with_walnutpie}[sys.argv[4]]
    seconds, draws = sample(model, nutpie.compile_pymc_model(model), int(sys.argv[2]))
    np.savez(sys.argv[3], seconds=seconds, **draws)

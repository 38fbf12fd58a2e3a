"""The shared model in NumPyro, with its compilation left out: problem.npz seed draws.npz."""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import shared_model
from numpyro.infer import NUTS
from shared_model import CHAINS, DRAWS, KEPT

WARMUP = 500


def _make_sampler(distribution):
    return lambda name, *arguments: numpyro.sample(name, distribution(*arguments))


class NumPyroOperations:
    softplus, logaddexp, log, dot = jax.nn.softplus, jnp.logaddexp, jnp.log, jnp.dot
    where, concatenate, sum_by_group = jnp.where, jnp.concatenate, jax.ops.segment_sum
    record, factor = numpyro.deterministic, numpyro.factor
    dirichlet, uniform, half_normal = map(
        _make_sampler, (dist.Dirichlet, dist.Uniform, dist.HalfNormal)
    )
    sample_normal = _make_sampler(lambda sd: dist.Normal(0, sd))
    half_t = _make_sampler(lambda df, scale: dist.FoldedDistribution(dist.StudentT(df, 0, scale)))


def sample_chain(problem, key):
    """Sample one chain in one function, which can be compiled before it is timed."""
    kernel = NUTS(lambda: shared_model.define_model(NumPyroOperations, problem))
    state = kernel.init(key, WARMUP, model_args=(), model_kwargs={})

    def advance_chain(state, _):
        state = kernel.sample(state, (), {})
        return state, state.z

    _, unconstrained = jax.lax.scan(advance_chain, state, length=WARMUP + DRAWS)
    return jax.vmap(kernel.postprocess_fn((), {}))(
        jax.tree.map(lambda a: a[WARMUP:], unconstrained)
    )


if __name__ == "__main__":
    numpyro.enable_x64()
    problem = dict(np.load(sys.argv[1]))
    keys = jax.random.split(jax.random.PRNGKey(int(sys.argv[2])), CHAINS)
    compiled = jax.jit(lambda key: sample_chain(problem, key)).lower(keys[0]).compile()
    start_time = time.process_time()
    chains = [jax.block_until_ready(compiled(key)) for key in keys]
    seconds = time.process_time() - start_time
    draws = {name: np.stack([c[name] for c in chains]) for name in KEPT if name in chains[0]}
    np.savez(sys.argv[3], seconds=seconds, **draws)

"""derivatives.py PROGRAM: runs kroton-bench-derivatives and JAX's Hessian in turns, and prints the ratios."""

import json
import statistics
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from adapters import Step, functions
from measure import seconds_per_call
from workloads import Arrays, hierarchical

ROUNDS = 3
TOLERANCE = 1e-10


def jax_hessian() -> Step:
    jax.config.update("jax_enable_x64", True)
    work = hierarchical("default")
    ends = np.cumsum([value.size for value in work.params.values()])[:-1]

    def loss(flat: jax.Array, data: Arrays) -> jax.Array:
        return work.loss(functions(jnp), dict(zip(work.params, jnp.split(flat, ends))), data)

    compiled = jax.jit(jax.hessian(loss))
    arguments = jax.device_put((np.concatenate(list(work.params.values())), work.data))
    return lambda: compiled(*arguments).block_until_ready()


def main(program: str) -> int:
    step = jax_hessian()
    expected = np.asarray(step())
    rounds = []
    for _ in range(ROUNDS):
        figures = json.loads(subprocess.run([program], check=True, stdout=subprocess.PIPE).stdout)
        rounds.append(figures | {"jax_us": seconds_per_call(step) * 1e6})
    residuals, jacobian, hessian, peer = (statistics.median(run[f"{key}_us"] for run in rounds)
                                          for key in ("residuals", "jacobian", "hessian", "jax"))
    jacobian_error = np.array(rounds[0]["jacobian_error"], dtype=float)
    hessian_error = np.abs(np.array(rounds[0]["hessian"], dtype=float) - expected).max() / np.abs(expected).max()

    print(f"Jacobian {jacobian:9.1f} us, residuals {residuals:7.1f} us: {jacobian / residuals:.1f} evaluations"
          f" (largest error {jacobian_error:.0e})")
    print(f"Hessian  {hessian:9.1f} us, JAX {peer:13.1f} us: {peer / hessian:.2f}x the speed"
          f" (largest relative difference {hessian_error:.0e})")
    if jacobian_error <= TOLERANCE and hessian_error <= TOLERANCE:
        return 0
    print("WRONG: the values do not agree", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

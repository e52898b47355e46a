"""Which peers run each workload, how one is run, and how its results are checked."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = Path(os.environ.get("PEERS", Path.home() / ".cache/kroton-peers"))
EXPECTED = {"default": HERE / "expected.json", "awkward": HERE / "expected_awkward.json"}
EXTRA = ["transformer", "heat", "nbody"]  # compare runs these only when they are named
SYMBOLIC = ["theano", "pytensor-c", "pytensor-numba"]
TORCH = ["torch", "torch-compile"]
FIELD = {
    "rosenbrock": [*SYMBOLIC, "jax", "jax-loop", *TORCH, "casadi-loop"],
    "hierarchical": [*SYMBOLIC, "jax", "jax-loop", *TORCH, "casadi-loop"],
    "pendulum": [*SYMBOLIC, "jax", "jax-loop", "torch", "casadi-loop"],
    "letters": [*SYMBOLIC, "jax", "jax-loop", *TORCH],
    "logistic": [*SYMBOLIC, "jax", "jax-loop", *TORCH],
    "formula": [*SYMBOLIC, "jax", *TORCH],
    "mixture": [*SYMBOLIC, "jax", *TORCH],
    "mlp": [*SYMBOLIC, "jax", "jax-loop", *TORCH],
    "lstm": [*SYMBOLIC, "jax", "jax-loop", *TORCH],
    "gemm": ["theano", "pytensor-c", "jax", "torch", "onnxruntime"],
    "gomoku_infer": ["theano", "jax", *TORCH, "onnxruntime"],
    "gomoku_train": ["theano", "jax", *TORCH],
    "transformer": ["jax", *TORCH],
    "heat": ["jax", "torch"],  # torch.compile unrolls all 100 steps
    "nbody": ["jax", *TORCH],
}
# Those that lead, or come close, on some machine. JAX always runs too, as the yardstick for the first result.
LEADERS = {
    "rosenbrock": ["jax-loop", "casadi-loop"],
    "hierarchical": ["jax-loop", "casadi-loop"],
    "pendulum": ["jax-loop"],
    "letters": ["theano", "jax-loop"],
    "logistic": ["theano", "jax-loop"],
    "formula": ["theano", "torch-compile"],
    "mixture": ["torch-compile"],
    "mlp": ["jax-loop"],
    "lstm": ["jax-loop", "torch-compile"],
    "gemm": ["theano", "onnxruntime"],
    "gomoku_infer": ["onnxruntime"],
    "gomoku_train": TORCH,
    "transformer": TORCH,
    "heat": ["torch"],
    "nbody": TORCH,
}


def measure(peer: str, workload: str, kroton: str = "", size: str = "default") -> dict | None:
    """One run with empty compile caches. A failure is reported and yields None."""
    with tempfile.TemporaryDirectory() as cache:
        env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")} | {  # it picks its own kernels
            "KROTON_CACHE_DIR": cache,
            "TORCHINDUCTOR_CACHE_DIR": cache,
            "NUMBA_CACHE_DIR": cache,
            "PYTENSOR_FLAGS": f"base_compiledir={cache}",
            "THEANO_FLAGS": f"base_compiledir={cache},blas.ldflags=-L{ROOT}/theano/lib -lblas",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        if peer == "kroton":
            command = [kroton, workload]
        else:
            prefix = ROOT / ("theano" if peer == "theano" else "modern")
            command = ["micromamba", "run", "-p", str(prefix), "python", str(HERE / "measure.py"), peer, workload, size]
        done = subprocess.run(command, env=env, cwd=cache, capture_output=True, text=True)
    if done.returncode:
        print(f"{workload} {peer} failed: {done.stderr.strip()[-300:]}", file=sys.stderr)
        return None
    return {**json.loads(done.stdout.strip().splitlines()[-1]), "peer": peer, "workload": workload}


def median_of(runs: list[dict]) -> dict:
    return runs[0] | {key: statistics.median(run[key] for run in runs) for key in ("first_ms", "step_us")}


def expected(workload: str, size: str = "default") -> dict:
    return json.loads(EXPECTED[size].read_text())[workload]


def fault_in(row: dict, want: dict) -> str:
    """How a run differs from what is wanted, or nothing. Only Kroton is asked how far its parameters moved."""
    flips = row["workload"] == "gomoku_train"  # rounding flips ReLUs: float32 peers are off by 8e-5 and 5e-3
    checks = [("check", row["check"], want["check"], 1e-3 if flips else 1e-4)]
    if row["peer"] == "kroton":
        moved = row.get("moved", {})
        checks += [(name, moved.get(name, 0), value, 2e-2 if flips else 1e-4) for name, value in want["moved"].items()]
    for name, got, value, rtol in checks:
        if not abs(got - value) <= rtol * value:
            return f"{name} is {got}, not {value}"
    return ""


def missing_peers() -> str:
    if shutil.which("micromamba") and (ROOT / "modern").is_dir():
        return ""
    return f"the peers need micromamba and their environments in {ROOT}; run {HERE / 'install'}"

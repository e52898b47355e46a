"""gpu.py KROTON_BENCH_GPU: Kroton beside PyTorch and JAX on one GPU, with the data there and TF32 off."""

import json
import os
import subprocess
import sys

import torch
from adapters import Step, jax_step, torch_step
from field import expected, fault_in
from measure import seconds_per_call
from workloads import WORKLOADS, Workload


def kroton(program: str, workload: str) -> dict:
    done = subprocess.run([program, workload], check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[0]) | {"peer": "kroton", "workload": workload}


def finished(step: Step) -> Step:
    return lambda: (step(), torch.cuda.synchronize())


def precise_jax_step(work: Workload) -> Step:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The other systems need memory too.
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    return jax_step(work, 1)


PEERS = {
    "PyTorch": lambda work: finished(torch_step(work, compiled=False, device="cuda")),
    "torch.compile": lambda work: finished(torch_step(work, compiled=True, device="cuda", cuda_graphs=True)),
    "JAX": precise_jax_step,
}


def microseconds(step: Step) -> float:
    for _ in range(5):
        step()
    return 1e6 * seconds_per_call(step)


def measure(program: str, workload: str) -> None:
    """Prints each figure as soon as it is known, so that a later failure does not lose it."""
    ours = kroton(program, workload)
    print(f"{ours['step_us']:9.1f} us, first result in {ours['first_ms']:.0f} ms, ", end="", flush=True)
    is_tiled = workload == "formula"
    if fault := fault_in(ours | {"check": ours["check"] / (100 if is_tiled else 1)}, expected(workload)):
        raise ValueError(fault)
    if is_tiled:
        # It reads two arrays and writes one. The memory moves a bus's width on both edges of its clock.
        rate = 1.5 * ours["data_bytes"] / ours["step_us"] / 1e3
        print(f"100 times the size at {rate:.0f} GB/s, ", end="", flush=True)
        card = torch.cuda.get_device_properties(0)
        peak = 2 * card.memory_clock_rate * card.memory_bus_width / 8 / 1e6
        print(f"{rate / peak:.0%} of {peak:.0f} GB/s")
    else:
        for peer, make in PEERS.items():
            theirs = microseconds(make(WORKLOADS[workload]("default")))
            print(f"{peer} {theirs:9.1f} us: {theirs / ours['step_us']:5.2f}x  ", end="", flush=True)
        print()


def main(program: str) -> int:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    card = torch.cuda.get_device_properties(0).name if torch.cuda.is_available() else "No GPU for PyTorch"
    print(f"{card}, PyTorch {torch.__version__}")
    status = 0
    for workload in ("gomoku_train", "mlp", "lstm", "transformer", "formula"):
        print(f"{workload:13} ", end="", flush=True)
        try:
            measure(program, workload)
        except Exception as error:  # The other workloads still run.
            print(f"FAILED: {error!r}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

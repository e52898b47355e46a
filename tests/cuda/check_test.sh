#!/usr/bin/env bash
# Runs `check` on mock programs, some of which crash, beside a mock of pip's site-packages.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p bin cases peers "site packages"/nvidia/{cublas,cudnn}/lib
cp "$here"/{check,tests_on_gpu.txt} .
cp "$here"/../../benchmarks/peers/gpu.py peers
touch cases/{a,b}.jsonl
export PYTHONPATH="$scratch/site packages" LD_LIBRARY_PATH=/own

cat >bin/kroton-cases <<'END'
#!/usr/bin/env bash
echo "ran $* with $LD_LIBRARY_PATH" >>ran
[[ $* != *gomoku_train* && $* != *a.jsonl* && $* != *gpu_test* ]] || kill -KILL $$
echo '{"step_us": 10, "first_ms": 1, "check": 100, "data_bytes": 1000000}'
END
chmod +x bin/kroton-cases
cp bin/kroton-cases bin/kroton-codegen-tests
cp bin/kroton-cases bin/kroton-property-tests
cp bin/kroton-cases bin/kroton-bench-gpu

# fails_and_prints PART TEXT...
fails_and_prints() {
  rm -f ran
  if ./check "$1" >log 2>&1; then return 1; fi
  for text in "${@:2}"; do grep -sqF -- "$text" log ran || { cat log ran && return 1; }; done
}

fails_and_prints cases "FAILED with status 137: bin/kroton-cases cases/a.jsonl" "ran --mode FAST_RUN --free-extents cases/b.jsonl" \
  "with $scratch/lib:/own:$PYTHONPATH/nvidia/cublas/lib:$PYTHONPATH/nvidia/cudnn/lib"
fails_and_prints tests "ran --filenames-as-tags [#random_networks_test]~[.]"

echo 'raise ImportError' >"$PYTHONPATH/torch.py"
fails_and_prints benchmarks "FAILED with status 137: bin/kroton-bench-gpu gomoku_train" "ran mlp" "ran formula"

# Now Kroton fails in the first workload, and PyTorch in the second. This PyTorch does not tell the memory's speed.
cat >"$PYTHONPATH/torch.py" <<'END'
from unittest.mock import Mock
__version__, backends, cuda = "0", Mock(), Mock(get_device_properties=lambda _: Mock(spec=["name"]))
END
echo 'from unittest.mock import Mock; config = Mock()' >"$PYTHONPATH/jax.py"
echo 'Step, torch_step, jax_step = object, lambda work, **_: lambda: 1 / work, lambda *_: int' >peers/adapters.py
echo 'Workload, WORKLOADS = object, {"mlp": lambda _: 0, "lstm": lambda _: 1}' >peers/workloads.py
echo 'def seconds_per_call(_): return 30e-6' >peers/measure.py
echo 'expected, fault_in = str, lambda *_: ""' >peers/field.py
fails_and_prints benchmarks "gomoku_train  FAILED" "mlp                10.0 us, first result in 1 ms, FAILED" \
  "PyTorch      30.0 us:  3.00x" "torch.compile      30.0 us" "JAX      30.0 us" "150 GB/s"

mkdir sweep
echo 'import sys; print("compared", sys.argv[-1]); sys.exit(sys.argv[-1] == "conv")' >sweep/compare
fails_and_prints sweep=conv,map "compared conv" "compared map"
cp bin/kroton-cases bin/compute-sanitizer
sed -i 's/gomoku_train/move.transpose/' bin/compute-sanitizer
PATH=$scratch/bin:$PATH fails_and_prints sanitizer "ran --tool memcheck" "ran --tool racecheck" "scan.gru_grad"

#!/usr/bin/env bash
# expect_output.sh STATUS EXPECTED COMMAND...
# Passes if the command exits with STATUS, and each line of the file EXPECTED occurs in what it prints.
set -euo pipefail
want_status=$1
expected=$2
shift 2

status=0
output=$("$@" 2>&1) || status=$?
printf '%s\n' "$output"

faults=0
fault() {
  echo "FAULT: $*"
  faults=1
}
[[ $status == "$want_status" ]] || fault "the exit status is $status, not $want_status"
while IFS= read -r line; do
  [[ $output == *"$line"* ]] || fault "missing from the output: $line"
done <"$expected"
exit "$faults"

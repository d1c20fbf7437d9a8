#!/usr/bin/env bash
# Tests and times the GPU back end. `make gpu-check` puts this in a folder with all that it runs, as run.sh.
# It needs a driver, no network, and 5 GB in TMPDIR.
#
#   run.sh [cuda|hip]
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
device=${1:-cuda}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
status=0
[[ ! -f $here/sanitizer.tar.gz ]] || tar -C "$work" -xf "$here/sanitizer.tar.gz"
PATH=$here:$work:$PATH:/usr/local/cuda/bin

quern run --list-devices
echo "== Ops against the CPU"
quern check --device "$device" || exit 1

if [[ $device == cuda ]] && command -v compute-sanitizer >/dev/null; then
  for tool in memcheck racecheck synccheck; do
    echo "== compute-sanitizer, $tool"
    timeout 60 compute-sanitizer --tool $tool --error-exitcode 1 quern check --device cuda | tail -n 20 || status=1
  done
else
  echo "== compute-sanitizer was not found, and did not run"
fi

for model in "dense Q4_0" "dense F16" "experts Q4_0"; do
  echo "== LFM2, $model, random weights"
  read -ra words <<<"$model"
  random_lfm2 "${words[@]}" "$work/model.gguf" || exit 1
  flags=(-m "$work/model.gguf" --device "$device" --profile)
  timeout 40 quern bench "${flags[@]}" -p 512 -n 0 || status=1
  # The first round records the graphs. Each profile has the share of the memory's bandwidth.
  timeout 50 quern batched-bench "${flags[@]}" -npp 16 -ntg 4,128 -npl 1,8,16,32,64 || status=1
done 2>&1
exit $status

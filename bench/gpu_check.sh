#!/usr/bin/env bash
# Tests and times the GPU back end. `make gpu-check` puts this in a folder with all that it runs, as run.sh.
# It needs a driver, no network, and 5 GB in TMPDIR.
#
#   run.sh [cuda|hip|vulkan]
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
device=${1:-cuda}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
status=0
threads=$(nproc)
for ((count = 1; count < $(nproc); count *= 2)); do threads+=,$count; done
threads=$(tr , '\n' <<<"$threads" | sort -n | paste -sd,)
[[ ! -f $here/sanitizer.tar.gz ]] || tar -C "$work" -xf "$here/sanitizer.tar.gz"
PATH=$here:$work:$PATH:/usr/local/cuda/bin

quern run --list-devices
echo "== Ops against the CPU"
quern check --device "$device" || exit 1

if [[ $device == cuda ]] && command -v compute-sanitizer >/dev/null; then
  for tool in memcheck racecheck synccheck; do
    echo "== compute-sanitizer, $tool"
    timeout 45 compute-sanitizer --tool $tool --error-exitcode 1 quern check --device cuda --repeats 0 | tail -n 20 || status=1
  done
else
  echo "== compute-sanitizer did not run"
fi

if [[ $device == cuda ]] && quern run --list-devices | grep '^ *vulkan' | grep -qv llvmpipe; then
  echo "== Ops against the CPU, through Vulkan"
  timeout 40 quern check --device vulkan --repeats 1 || status=1
fi

for model in "dense Q4_0" "dense F16" "experts Q4_0"; do
  echo "== LFM2, $model, random weights"
  read -ra words <<<"$model"
  random_lfm2 "${words[@]}" "$work/model.gguf" || exit 1
  flags=(-m "$work/model.gguf" --device "$device" --profile)
  timeout 30 quern bench "${flags[@]}" -p 512,8192 -n 0 -r 3 || status=1
  # Each profile has the share of the memory's bandwidth.
  timeout 30 quern batched-bench "${flags[@]}" -npp 128 -ntg 128 -npl 1,8,16,32,64 || status=1
  if [[ $model == "dense Q4_0" ]]; then
    echo "== The same on the CPU, from 1 thread to all"
    timeout 60 quern bench -m "$work/model.gguf" --device none -p 128 -n 32 -r 3 -t "$threads" || status=1
  fi
done 2>&1
echo "== The same with the experts on the CPU"
timeout 40 quern bench -m "$work/model.gguf" --device "$device" --cpu-moe -p 512 -n 64 -r 3 || status=1
exit $status

#!/usr/bin/env bash
# Runs every fuzzer of a sanitized build, as many at once as there are cores.
#
#   scripts/fuzz.sh BUILD_FOLDER [SECONDS]
#
# Without SECONDS each makes a fixed number of runs from its seeds alone. With it, what they find is kept for next time.
set -euo pipefail
source "$(dirname "$0")/common.sh"

folder=$1/tests/fuzz seconds=${2:-}
export folder seconds

fuzz() {
  local corpus=$folder/corpus/$1 log=$folder/$1.log limits=(-max_total_time="$seconds")
  if [[ -z $seconds ]]; then
    corpus+=-fixed limits=(-seed=1 -runs=2000)
    rm -rf "$corpus"
  fi
  mkdir -p "$corpus"
  if ! "$folder/$1" "${limits[@]}" -timeout=60 -artifact_prefix="$folder/$1-" "$corpus" 2>"$log"; then
    tail -n 60 "$log" >&2
    return 1
  fi
  echo "$1: $(tail -n 1 "$log")"
}
export -f fuzz

basename -s .cpp tests/fuzz/*_fuzzer.cpp | xargs -P "$(nproc)" -I NAME bash -c 'fuzz NAME'

# shellcheck shell=bash
# What the other scripts share. Sourcing it changes to the project's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

export QUERN_DEV_CACHE=${QUERN_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/quern-dev}
export VENV=$QUERN_DEV_CACHE/venv

# Best first. The kernels are tuned with clang 19, and clang before 16 cannot compile libstdc++'s ranges.
COMPILERS=(clang++-{19,22,21,20,18,17,16} g++-{15,14,13,12})

# shellcheck disable=SC2034  # the scripts that source this use it
LIBRARIES=(libboost-dev libcurl4-openssl-dev libedit-dev libfmt-dev libhwloc-dev libpcre2-dev libpng-dev
  libprotozero-dev libssl-dev libturbojpeg0-dev libutf8proc-dev libwebp-dev libxxhash-dev nlohmann-json3-dev)

cores() { nproc 2>/dev/null || sysctl -n hw.ncpu; }

# Prints the compiler to use: $CXX, or the best one that is installed.
find_compiler() {
  local name
  for name in ${CXX:+"$CXX"} "${COMPILERS[@]}" c++; do
    command -v "$name" && return
  done
  return 1
}

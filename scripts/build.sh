#!/usr/bin/env bash
# Configures a build folder if need be, and builds one target in it.
#
#   scripts/build.sh FOLDER TARGET [CMAKE_FLAG...]
set -euo pipefail
source "$(dirname "$0")/common.sh"

folder=$1 target=$2
shift 2

if [[ $(uname) == Darwin ]]; then
  # Apple's libc++ lacks parts of C++20, so Homebrew's is linked. Homebrew keeps these packages off the usual paths.
  brew=$(brew --prefix)
  export CXX=${CXX:-$brew/opt/llvm/bin/clang++} CXXFLAGS="-D_LIBCPP_DISABLE_AVAILABILITY ${CXXFLAGS:-}"
  export LDFLAGS="-L$brew/opt/llvm/lib/c++ ${LDFLAGS:-}" CMAKE_PREFIX_PATH=$brew/opt/libedit:$QUERN_DEV_CACHE/node_modules
fi

if [[ ! -f $folder/build.ninja ]]; then
  # A failed attempt leaves its choice of compiler behind.
  rm -f "$folder/CMakeCache.txt"
  CXX=$(find_compiler) || true
  export CXX
fi
if [[ ! -f $folder/build.ninja || $# -gt 0 ]] && ! cmake -B "$folder" -G Ninja --log-level=WARNING "$@"; then
  echo "The build could not be configured. 'make setup' installs what it needs." >&2
  exit 1
fi
# Ninja's own default is two more jobs than cores, which small machines lack the memory for.
cmake --build "$folder" --target "$target" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(cores)}"

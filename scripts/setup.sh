#!/usr/bin/env bash
# Installs what is missing on Debian or Ubuntu. When nothing is, it needs neither root nor the network.
#
#   scripts/setup.sh build|package|test|arm64|shaders|lint
set -euo pipefail
source "$(dirname "$0")/common.sh"

level=${1:-}
if [[ ! $level =~ ^(build|package|test|arm64|shaders|lint)$ ]]; then
  echo "usage: $0 build|package|test|arm64|shaders|lint" >&2
  exit 1
fi

SLANG_VERSION=1.3.22

apt_get() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

lists_are_fresh=false
refresh_lists() {
  # One unreachable source fails the update, though the others may have all that is needed.
  $lists_are_fresh || apt_get update || true
  lists_are_fresh=true
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]; }
is_offered() { [[ $(LC_ALL=C apt-cache policy "^${1//+/\\+}\$") =~ Candidate:\ [0-9] ]]; }

install_packages() {
  local missing=() package
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  refresh_lists
  apt_get install -y --no-install-recommends "${missing[@]}"
}

# Installs the best compiler on offer, unless the user has named one or a clang is at hand.
install_compiler() {
  [[ -n ${CXX:-} || $(find_compiler) == *clang++-* ]] && return
  # A new machine has no package lists yet.
  [[ -n $(apt-get indextargets) ]] || refresh_lists
  local name
  for name in "${COMPILERS[@]/clang++/clang}"; do
    if is_offered "$name"; then
      install_packages "$name"
      return
    fi
  done
}

install_system_packages() {
  install_compiler
  local packages=(ca-certificates cmake esbuild libvulkan-dev make ninja-build node-markdown-it node-punycode pkg-config
    "${LIBRARIES[@]}")
  [[ $level == arm64 ]] && packages+=(clang-19 lld-19)
  [[ $level == build ]] || packages+=(dpkg-dev)
  if [[ $level != build && $level != package ]]; then
    packages+=(ccache g++ libbenchmark-dev libboost-context-dev libgmock-dev libgtest-dev libopenmpi-dev openmpi-bin
      mesa-vulkan-drivers qemu-user vulkan-validationlayers)
    # For the chat page's test, which is skipped without them. Ubuntu has Chromium only as a snap.
    grep -qsx ID=debian /etc/os-release && packages+=(chromium chromium-driver)
    python3 -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)
    [[ $(find_compiler) =~ clang\+\+-([0-9]+)$ ]] && packages+=("libclang-rt-${BASH_REMATCH[1]}-dev")
  fi
  # Other versions format and warn differently.
  if [[ $level == lint ]]; then
    packages+=(clang-19 clang-format-19 git shellcheck)
    if is_offered clang-tidy-22; then packages+=(clang-tidy-22); else packages+=(clang-tidy-19); fi
  fi
  # So that CI compiles the HIP module. Debian has these only for some architectures.
  [[ $level == lint ]] && is_offered hipcc && packages+=(hipcc libamdhip64-dev rocm-device-libs)
  install_packages "${packages[@]}"
}

# The environment keeps a copy of each list that it has installed.
install_python_packages() {
  local done=$VENV/${1//\//-}
  "$VENV/bin/python" -c 'import pip' 2>/dev/null || python3 -m venv --clear "$VENV"
  cmp -s "$1" "$done" && return
  echo "Installing the Python packages in $1 into $VENV" >&2
  "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check -r "$1"
  cp "$1" "$done"
}

if command -v apt-get >/dev/null; then
  install_system_packages
else
  echo "This system has no apt-get, so nothing was installed. $0 lists the packages that are needed." >&2
fi
[[ $level == build || $level == package ]] || install_python_packages tests/e2e/requirements.txt
# Slang's makers put its compiler in this package, whose dependencies are not needed.
[[ $level != shaders || -d $QUERN_DEV_CACHE/slang/slangtorch-$SLANG_VERSION.dist-info ]] ||
  "$VENV/bin/python" -m pip install --quiet --no-deps --upgrade --target "$QUERN_DEV_CACHE/slang" "slangtorch==$SLANG_VERSION"
[[ $level != lint ]] || install_python_packages scripts/requirements.txt

#!/usr/bin/env bash
# Installs what is missing on Debian or Ubuntu, or what a build needs on a Mac. When nothing is, it needs neither root nor the network.
#
#   scripts/setup.sh build|package|wheel|test|arm64|cross|wine|shaders|mesa|lint
set -euo pipefail
source "$(dirname "$0")/common.sh"

level=${1:-}
if [[ ! $level =~ ^(build|package|wheel|test|arm64|cross|wine|shaders|mesa|lint)$ ]]; then
  echo "usage: $0 build|package|wheel|test|arm64|cross|wine|shaders|mesa|lint" >&2
  exit 1
fi

SLANG_VERSION=1.3.22
ZIG_VERSION=0.17.1

needs_tests() { [[ ! $level =~ ^(build|package|wheel|cross)$ ]]; }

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
  local packages=(ca-certificates cmake esbuild libjs-katex libvulkan-dev make ninja-build node-highlight.js
    node-markdown-it node-punycode pkg-config "${LIBRARIES[@]}")
  [[ $level == arm64 ]] && packages+=(clang-19 lld-19)
  [[ $level == cross ]] && packages+=(autoconf automake libtool llvm-19 python3-venv)
  [[ $level == wine ]] && packages+=(wine wine64 xvfb)
  [[ $level == build ]] || packages+=(dpkg-dev patchelf)
  [[ $level == wheel ]] && packages+=(git python3-venv)
  if needs_tests; then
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

install_with_homebrew() {
  if ! command -v brew >/dev/null; then
    echo "Quern's libraries come from Homebrew, which is not installed. https://brew.sh says how to get it." >&2
    exit 1
  fi
  local installed formulas='' formula
  installed=$(brew list --formula -1)
  for formula in boost cmake esbuild fmt hwloc jpeg-turbo libedit libpng llvm ninja nlohmann-json node openssl@3 pcre2 \
    pkgconf protozero utf8proc webp xxhash; do
    grep -qx "$formula" <<<"$installed" || formulas+=" $formula"
  done
  # shellcheck disable=SC2086  # the bash of macOS cannot expand an empty array
  [[ -z $formulas ]] || brew install $formulas
  [[ -d $QUERN_DEV_CACHE/node_modules/katex ]] || npm install --silent --ignore-scripts --prefix "$QUERN_DEV_CACHE" \
    highlight.js@9.18.5 katex@0.16.4 markdown-it@13.0.2 punycode@2.3.1
}

make_venv() { "$VENV/bin/python" -c 'import pip' 2>/dev/null || python3 -m venv --clear "$VENV"; }

# Slang's makers and zig's put their compilers in Python packages, whose dependencies are not needed.
install_compiler_package() {
  local folder=$QUERN_DEV_CACHE/$1 package=$2 version=$3
  [[ ! -d $folder/$package-$version.dist-info ]] || return 0
  make_venv
  "$VENV/bin/python" -m pip install --quiet --no-deps --upgrade --target "$folder" "$package==$version"
}

# The environment keeps a copy of each list that it has installed.
install_python_packages() {
  local done=$VENV/${1//\//-}
  make_venv
  cmp -s "$1" "$done" && return
  echo "Installing the Python packages in $1 into $VENV" >&2
  "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check -r "$1"
  cp "$1" "$done"
}

if [[ $(uname) == Darwin ]]; then
  install_with_homebrew
elif command -v apt-get >/dev/null; then
  install_system_packages
else
  echo "This system has no apt-get, so nothing was installed. $0 lists the packages that are needed." >&2
fi
[[ $level != wheel ]] || make_venv
! needs_tests || install_python_packages tests/e2e/requirements.txt
[[ $level != shaders ]] || install_compiler_package slang slangtorch "$SLANG_VERSION"
[[ $level != cross ]] || install_compiler_package zig ziglang "$ZIG_VERSION"
# Debian's software driver has no cooperative matrices.
if [[ $level == mesa && ! -d $QUERN_DEV_CACHE/mesa ]] && command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --channel conda-forge --prefix "$QUERN_DEV_CACHE/mesa" mesa-lavapipe vulkan-validation-layers
fi
[[ $level != lint ]] || install_python_packages scripts/requirements.txt

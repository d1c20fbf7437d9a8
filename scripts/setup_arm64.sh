#!/usr/bin/env bash
# Unpacks Debian's arm64 packages into a folder to cross-build against, which leaves the system's own packages alone.
# With `test`, also gets the QEMUs for SME and SME2, if micromamba is at hand.
#
#   scripts/setup_arm64.sh [test]
set -euo pipefail
source "$(dirname "$0")/common.sh"

root=$QUERN_DEV_CACHE/arm64
packages=("${LIBRARIES[@]}" libbenchmark-dev libgmock-dev libgtest-dev)

unpack_packages() {
  local state=$root.apt link
  rm -rf "$root" "$state"
  mkdir -p "$root" "$state"/{lists,archives}/partial
  touch "$state/status"
  local apt=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$state" -o Dir::Cache="$state"
    -o Dir::State::status="$state/status" -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)")
  apt-get "${apt[@]}" update || true
  local runtime
  runtime=$(apt-cache "${apt[@]}" pkgnames libstdc++- | grep -Ex 'libstdc\+\+-[0-9]+-dev' | sort -V | tail -n 1) || {
    echo "apt's sources have no arm64 packages. Debian's do; Ubuntu keeps them in its ports archive." >&2
    exit 1
  }
  apt-get "${apt[@]}" install -y --download-only --no-install-recommends "$runtime" "${packages[@]}"
  find "$state/archives" -name '*.deb' -exec dpkg-deb --extract {} "$root" \;
  # Absolute links would lead out of the folder.
  find "$root" -type l -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
  [[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
  rm -rf "$state"
  echo "${packages[*]}" >"$root/packages"
}

if [[ $(cat "$root/packages" 2>/dev/null) != "${packages[*]}" ]]; then
  echo "Unpacking arm64 packages into $root" >&2
  unpack_packages
fi

conda_forge() { micromamba "$@" --quiet --yes --channel conda-forge; }

if [[ ${1:-} == test ]] && command -v micromamba >/dev/null; then
  for version in 9.2 10.2; do
    folder=$QUERN_DEV_CACHE/qemu-$version
    [[ ! -x $folder/bin/qemu-execve-aarch64 ]] || continue
    # The packages pin exact builds of these libraries, which not every mirror keeps. Later ones work.
    conda_forge create --prefix "$folder" 'libcapstone=5' libglib libzlib
    package=$(micromamba search --channel conda-forge "qemu-execve-aarch64=$version" | awk '$1 == "URL" { print $2 }')
    conda_forge install --prefix "$folder" "$package"
  done
fi

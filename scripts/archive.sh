#!/usr/bin/env bash
# Packs a finished cross build into an archive in its own folder.
#
#   scripts/archive.sh BUILD_FOLDER macos|windows
set -euo pipefail
source "$(dirname "$0")/common.sh"
umask 022

build=$(realpath "$1")
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
case $2 in
  macos) name=quern-$version-macos-arm64 suffix=tar.gz flags=czf ;;
  windows) name=quern-$version-windows-x86_64 suffix=zip flags=cf format=--format=zip ;;
esac
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$build" --prefix "$work/$name" >/dev/null
cmake -E chdir "$work" cmake -E tar "$flags" "$build/$name.$suffix" ${format:+"$format"} "$name"
echo "$build/$name.$suffix"

#!/usr/bin/env bash
# Makes a .deb and a tarball of a finished build, in its folder `package`.
#
#   scripts/package.sh BUILD_FOLDER
set -euo pipefail
source "$(dirname "$0")/common.sh"
umask 022

build=$(realpath "$1")
version=$("$build/quern" --version | cut -d ' ' -f 2)
name=quern-$version-linux-$(uname -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$build/package" "$work/root/DEBIAN" "$work/debian"

DESTDIR=$work/root cmake --install "$build" --prefix /usr --strip >/dev/null
tar -C "$work/root" --owner=0 --group=0 --transform "s,^usr,$name," -czf "$build/package/$name.tar.gz" usr

# The modules' libraries are left out, since only those who use a module need them. libcurl is loaded at
# the first download, so dpkg-shlibdeps does not see it.
cd "$work"
touch debian/control
depends=$(dpkg-shlibdeps -O --warnings=0 root/usr/bin/quern "root/usr/lib/libquern.so.$version")
cat >root/DEBIAN/control <<END
Package: quern
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEB_MAINTAINER:-The Quern project}
Section: science
Priority: optional
Installed-Size: $(du -sk root/usr | cut -f 1)
Depends: ${depends#*=}, libcurl4
Recommends: ca-certificates, libvulkan1
Suggests: openmpi-bin
Description: runs GGUF language models
 A program to chat with, serve, quantize and measure models, and a library
 with a C API.
END
echo 'activate-noawait ldconfig' >root/DEBIAN/triggers
dpkg-deb -Zgzip --root-owner-group --build root "$build/package" >/dev/null
printf '%s\n' "$build/package/quern_${version}_"*.deb "$build/package/$name.tar.gz"

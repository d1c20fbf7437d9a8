#!/usr/bin/env bash
# Makes the folder that the macOS or Windows build is compiled against: zig as the compiler, and the libraries that the
# system lacks, built from Debian's sources so that the program can carry them.
#
#   scripts/setup_cross.sh macos|windows
set -euo pipefail
source "$(dirname "$0")/common.sh"

system=${1:-}
case $system in
  macos) target=aarch64-macos.13.0 host=aarch64-apple-darwin22 libraries=(libedit) ;;
  windows) target=x86_64-windows-gnu host=x86_64-w64-mingw32 libraries=(curl) ;;
  *)
    echo "usage: $0 macos|windows" >&2
    exit 1
    ;;
esac
libraries+=(fmtlib hwloc libjpeg-turbo libwebp openssl pcre2 utf8proc zlib libpng1.6)

root=$QUERN_DEV_CACHE/$system
work=$root/work
toolchain=$PWD/cmake/$system.cmake
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(cores)}
mkdir -p "$root"/{bin,usr/{include,lib/{headers/cmake,pkgconfig},share/{cmake,licenses}}}

# CMake and configure want one program for each tool.
for tool in cc c++ ar ranlib rc; do
  flags=
  [[ $tool != c* ]] || flags="-target $target -g0 -fno-sanitize=all"
  script=$(printf '#!/bin/sh\nexec %q %s %s "$@"' "$QUERN_DEV_CACHE/zig/ziglang/zig" "$tool" "$flags")
  [[ $(cat "$root/bin/$tool" 2>/dev/null) == "$script" ]] || install /dev/stdin "$root/bin/$tool" <<<"$script"
done
export CC=$root/bin/cc AR=$root/bin/ar RANLIB=$root/bin/ranlib PKG_CONFIG_LIBDIR=$root/usr/lib/pkgconfig
# zig's clang is stricter than these sources expect.
export CFLAGS="-O2 -Wno-incompatible-pointer-types"

# These are only headers, and the same on every system.
ln -sf /usr/include/{boost,nlohmann,protozero,vk_video,vulkan,xxhash.h} "$root/usr/include"
cp -ru /usr/lib/*/cmake/{Boost,boost_headers}-* "$root/usr/lib/headers/cmake"
cp -ru /usr/share/cmake/nlohmann_json "$root/usr/share/cmake"
cp -u /usr/lib/"$(uname -m)"-*/pkgconfig/libxxhash.pc "$root/usr/lib/pkgconfig"
for package in libboost-dev libprotozero-dev libxxhash-dev nlohmann-json3-dev; do
  [[ ! -f /usr/share/doc/$package/copyright ]] || cp -u "/usr/share/doc/$package/copyright" "$root/usr/share/licenses/$package"
done

if [[ $system == macos ]]; then
  ln -sf /usr/include/"$(uname -m)"-*/curl /usr/include/{ncurses_dll,termcap}.h "$root/usr/include"
  # libedit needs the system's ncurses. Linking takes only its path and these names, which spares us Apple's SDK.
  [[ -f $root/usr/lib/libncurses.tbd ]] || cat >"$root/usr/lib/libncurses.tbd" <<END
--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: '/usr/lib/libncurses.5.4.dylib'
exports:
  - targets: [ arm64-macos ]
    symbols: [ _tgetent, _tgetflag, _tgetnum, _tgetstr, _tgoto, _tputs ]
...
END
fi

# apt is given its own lists, which leaves the system's sources alone.
apt_source() {
  local apt=(-qq -o Dir::State="$work/apt" -o Dir::Cache="$work/apt" -o Dir::Etc::SourceList="$work/apt/sources.list"
    -o Dir::Etc::SourceParts=/dev/null -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)")
  if [[ ! -d $work/apt ]]; then
    mkdir -p "$work/apt/lists/partial"
    # shellcheck disable=SC2016  # apt fills these in
    apt-get indextargets --format '$(ORIGIN) $(REPO_URI) $(RELEASE) $(COMPONENT)' |
      sed -En 's/^(Debian|Ubuntu) /deb-src /p' | sort -u >"$work/apt/sources.list"
    apt-get "${apt[@]}" update
  fi
  # Newest first, and from each archive that has it. A mirror may list an update whose files it lacks.
  local version archive archives
  mapfile -t archives <"$work/apt/sources.list"
  for version in $(apt-cache "${apt[@]}" showsrc --only-source "$1" | sed -n 's/^Version: //p' | sort -Vru); do
    for archive in "${archives[@]}"; do
      echo "$archive" >"$work/apt/one.list"
      apt-get "${apt[@]}" -o Dir::Etc::SourceList="$work/apt/one.list" source --only-source "$1=$version" && return
    done
  done
  return 1
}

with_cmake() {
  cmake -B cross -G Ninja --toolchain="$toolchain" -DQUERN_CROSS_ROOT="$root" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_PREFIX=/usr -DCMAKE_INSTALL_LIBDIR:PATH=lib -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF "$@"
  DESTDIR=$root cmake --build cross --target install --parallel "$jobs"
}

# libtool takes any linker but GNU's for Microsoft's. A static library never needs it.
with_configure() {
  autoreconf --force --install
  ./configure --host="$host" --prefix=/usr --disable-shared --disable-dependency-tracking --with-pic LD=ld "$@"
}

build_fmtlib() { with_cmake -DFMT_TEST=OFF -DFMT_DOC=OFF; }
build_utf8proc() { with_cmake; }
build_pcre2() { with_cmake -DPCRE2_SUPPORT_JIT=ON -DPCRE2_BUILD_TESTS=OFF -DPCRE2_BUILD_PCRE2GREP=OFF; }

build_libjpeg-turbo() { with_cmake -DENABLE_SHARED=OFF -DWITH_SIMD=OFF; }

build_libwebp() {
  with_cmake -DWEBP_BUILD_{ANIM_UTILS,CWEBP,DWEBP,EXTRAS,GIF2WEBP,IMG2WEBP,LIBWEBPMUX,VWEBP,WEBPINFO,WEBPMUX}=OFF
}

build_zlib() {
  # Or zlib takes macOS for the classic Mac OS, and defines fdopen away.
  CFLAGS+=" -Dfdopen=fdopen" ./configure --static --prefix=/usr --uname=other
  make -j "$jobs" libz.a AR="$AR" ARFLAGS=rc
  make install DESTDIR="$root"
}

build_libpng1.6() {
  # Without math.h first, it makes the same mistake as zlib.
  CFLAGS+=" -include math.h" with_cmake -DPNG_{SHARED,EXECUTABLES,TESTS,HARDWARE_OPTIMIZATIONS}=OFF -DAWK=OFF
}

# With Windows' own TLS, which knows the certificates that the user trusts.
build_curl() {
  with_cmake -DBUILD_SHARED_LIBS=ON -DBUILD_CURL_EXE=OFF -DBUILD_TESTING=OFF -DHTTP_ONLY=ON -DCURL_USE_SCHANNEL=ON \
    -DCURL_USE_LIBPSL=OFF -DCURL_USE_LIBSSH2=OFF -DCURL_ZLIB=OFF -DENABLE_MANUAL=OFF
}

build_hwloc() {
  with_configure --disable-{io,libxml2,cairo,libudev,plugins,readme,doxygen}
  make -j "$jobs" -C hwloc install DESTDIR="$root"
  make -C include install DESTDIR="$root"
  cp hwloc.pc "$root/usr/lib/pkgconfig"
}

build_libedit() {
  dpkg-source --after-build --unapply-patches .  # Debian's make it need libbsd
  with_configure --disable-examples CPPFLAGS="-I$root/usr/include" LDFLAGS="-L$root/usr/lib"
  make -j "$jobs" install DESTDIR="$root"
}

build_openssl() {
  local platform=mingw64
  [[ $system == windows ]] || platform=darwin64-arm64
  ./Configure "$platform" --prefix=/usr --libdir=lib no-{shared,module,tests,makedepend,autoload-config,dso,engine} \
    no-{aria,bf,camellia,cast,cmp,cms,comp,ct,dsa,dtls,ec2m,idea,legacy,md4,mdc2,ocsp,rc2,rc4,seed,sm2,sm3,sm4} \
    no-{srp,srtp,ts,ui-console,whirlpool}
  make -j "$jobs" install_dev DESTDIR="$root"
}

# A library's licence is copied last, and so marks it as done.
rm -rf "$work"
for library in "${libraries[@]}"; do
  [[ ! -f $root/usr/share/licenses/$library ]] || continue
  echo "Building $library for $system; the log is $work/$library.log" >&2
  mkdir -p "$work/$library"
  (
    cd "$work/$library"
    apt_source "$library"
    cd ./*/
    "build_$library"
    cp debian/copyright "$root/usr/share/licenses/$library"
  ) >"$work/$library.log" 2>&1
done
rm -rf "$work"

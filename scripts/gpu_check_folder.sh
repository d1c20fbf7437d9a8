#!/usr/bin/env bash
# Gathers what bench/gpu_check.sh runs into BUILD/gpu-check, to be copied to a machine with a GPU. That machine's C
# library must be at least as new as this one's.
#
#   scripts/gpu_check_folder.sh BUILD
set -euo pipefail
source "$(dirname "$0")/common.sh"
shopt -s nullglob

folder=$1/gpu-check
modules=("$1"/libquern-{cuda,hip,vulkan}*.so)
if ((${#modules[@]} == 0)); then
  echo "No GPU module was built, since none of nvcc, hipcc and Vulkan's headers was found." >&2
  exit 1
fi
rm -rf "$folder"
mkdir -p "$folder/lib"
cp "$1/quern" "$1/bench/random_lfm2" "${modules[@]}" "$folder"
strip "$folder/quern" "$folder/random_lfm2"
cp bench/gpu_check.sh "$folder/run.sh"
ldd "$1/quern" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|resolv)\.so/ { print $3 }' | xargs cp -t "$folder/lib"

# The toolkit's compute-sanitizer, or else conda-forge's. Packed, it takes a third of the room.
sanitizer=${CUDA_HOME:-/usr/local/cuda}/compute-sanitizer
if [[ ! -x $sanitizer/compute-sanitizer && -f $folder/libquern-cuda.so ]] && command -v micromamba >/dev/null; then
  sanitizer=$QUERN_DEV_CACHE/sanitizer/compute-sanitizer
  [[ -d $sanitizer ]] ||
    micromamba create --quiet --yes --channel conda-forge --prefix "$(dirname "$sanitizer")" 'cuda-sanitizer-api=13'
fi
if [[ -x $sanitizer/compute-sanitizer ]]; then
  find "$sanitizer" -maxdepth 1 -type f -printf '%f\n' | tar -C "$sanitizer" -czf "$folder/sanitizer.tar.gz" -T -
fi
du -sh "$folder"

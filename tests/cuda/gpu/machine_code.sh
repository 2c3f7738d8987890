#!/usr/bin/env bash
# usage: machine_code.sh NVCC INCLUDE_FOLDER SOURCE
# Each kernel of SOURCE makes 128-bit loads and stores, and keeps all its values in registers.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for arch in sm_80 sm_90; do
  "$1" -std=c++20 -arch="$arch" -Werror all-warnings -I"$2" -cubin -Xptxas -v --keep \
    --keep-dir "$work" -o "$work/kernels.cubin" "$3" 2>"$work/log" || { cat "$work/log" && exit 1; }
  grep -o 'Used [0-9]* registers' "$work/log" | sed "s/^/$arch: /"
  kernels=$(grep -c 'Compiling entry function' "$work/log")
  clean=$(grep -A1 'Function properties for .*rotate_tokens' "$work/log" |
    grep -c ' 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads' || true)
  wide=$(awk '/\.entry / { n++ }
              /ld(\.global)?(\.nc)?\.v4\.[bfu]32/ { loads[n] = 1 }
              /st(\.global)?\.v4\.[bfu]32/ { stores[n] = 1 }
              END { for (i in loads) both += i in stores; print both + 0 }' "$work"/*.ptx)
  echo "$arch: $kernels kernels, $clean without spills, $wide with 128-bit loads and stores"
  ((kernels == 5 && clean == kernels && wide == kernels))
done

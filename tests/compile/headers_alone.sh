#!/usr/bin/env bash
# usage: headers_alone.sh INCLUDE_FOLDER COMPILER [FLAGS...]
# Each public header compiles by itself, strictly and without exceptions, and includes run one way.
set -euo pipefail
cd "$1/ropekit"
shift

status=0
# only FOLDER ALLOWED: the folder's own files, without those in folders below it.
only() {
  local folder=$1 allowed=$2
  if grep -nE -d skip '#include ("ropekit/|<(xsimd|nlohmann|Eigen)/)' "$folder"/* |
    grep -vE "[/<]($folder|$allowed)/[a-zA-Z_0-9.]*[\">]$"; then
    echo "error: $folder may include only $allowed"
    status=1
  fi
}
plan='core|plan|plan/schemes'
only core core
only plan "$plan"
only plan/schemes "$plan"
only call "$plan"
only cpu/simd "$plan|call|xsimd"
only cpu "$plan|call|cpu/simd"
only cuda "$plan|call"
only multimodal "$plan"
only read "$plan|multimodal"
only read/json "$plan|multimodal|read|read/json/families|nlohmann"
only read/json/families read/json
only read/gguf "$plan|read"
only diagnose "$plan|read"

if grep -rnE '__builtin_|__attribute__|gnu::|asm\(|pragma GCC|__(AVX|SSE|ARM_|FMA|F16C|x86|aarch)' . |
  grep -vE '^./core/(compiler|linkage).hpp'; then
  echo "error: compiler specifics belong in core/compiler.hpp, and flags in core/linkage.hpp"
  status=1
fi

if grep -rnE 'detail::|"support/' ../../tools/demo ../../docs/examples; then
  echo "error: the demo and the examples may use only the public API"
  status=1
fi

# The public headers are those at the top, and those that the manual or an emitted header names.
for header in *.hpp interop/{c_api.h,ggml.hpp,mlx.hpp} cuda/device_plan.hpp plan/make_plan.hpp; do
  echo "#include <ropekit/$header>" |
    "$@" -fsyntax-only -fno-exceptions -fno-rtti -Wall -Wextra -Wpedantic -Wconversion -Wshadow \
      -Werror -x c++ - || status=1
done
exit "$status"

#!/usr/bin/env bash
# usage: headers_alone.sh INCLUDE_FOLDER COMPILER [FLAGS...]
# Each public header compiles by itself, strictly and without exceptions, and includes run one way.
set -euo pipefail
cd "$1/ropekit"
shift

status=0
only() {
  local room=$1 allowed=$2
  if grep -rnE '#include ("ropekit/|<(xsimd|nlohmann|Eigen)/)' "$room" |
    grep -vE "[/<]($room|$allowed)/[a-zA-Z_/0-9.]*[\">]$"; then
    echo "error: $room may include only $allowed"
    status=1
  fi
}
only core core
only plan core
only positions 'core|plan'
only call 'core|plan|positions'
only simd 'core|xsimd'
only kernels 'core|plan|positions|call|simd'
only cuda 'core|plan|positions|call'
only model 'core|plan|positions'
only config 'core|plan|positions|model|nlohmann'
only gguf 'core|plan|model'
only diagnose 'core|plan|positions|model'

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
for header in *.hpp interop/c_api.h interop/ggml.hpp cuda/device_plan.hpp plan/make_plan.hpp; do
  echo "#include <ropekit/$header>" |
    "$@" -fsyntax-only -fno-exceptions -fno-rtti -Wall -Wextra -Wpedantic -Wconversion -Wshadow \
      -Werror -x c++ - || status=1
done
exit "$status"

#!/usr/bin/env bash
# usage: shared_library.sh exports|python|rust LIBRARY. Exits 77 if the language is not installed.
set -euo pipefail
library=$2
source=$(cd "$(dirname "$0")/../.." && pwd)

case $1 in
  exports)
    diff <(nm --dynamic --defined-only "$library" | awk '{print $3}' | sort) \
      <(grep -oE 'ropekit_[a-z_]+\(' "$source/include/ropekit/interop/c_api.h" | tr -d '(' | sort)
    dynamic=$(readelf --dynamic "$library")
    [[ $dynamic == *"soname: [libropekit_c.so.1]"* && $dynamic != *"library: [libropekit"* ]]
    ;;
  python)
    for python in python3 /usr/bin/python3; do
      "$python" -c 'import numpy' 2>/dev/null || continue
      "$python" "$source/docs/examples/from_python.py" "$library" "$source/tools/demo"
      exit
    done
    exit 77
    ;;
  rust)
    rustc --version || exit 77
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    rustc --edition 2021 --deny warnings -L "$(dirname "$library")" -o "$work/example" \
      "$source/docs/examples/from_rust.rs"
    LD_LIBRARY_PATH=$(dirname "$library") "$work/example" "$source/tools/demo"
    ;;
  *) exit 2 ;;
esac

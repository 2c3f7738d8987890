#!/usr/bin/env bash
# usage: shared_symbols.sh BASELINE_OBJECT WIDER_OBJECT...
# The linker may keep a wider object's copy of any function that both define. None of those copies
# may hold an AVX instruction, whose mnemonics start with v, or with k for the mask registers.
set -euo pipefail
baseline=$1
shift
status=0
for object in "$@"; do
  objdump -d --no-show-raw-insn "$object" | awk -v object="$object" '
    NR == FNR { if ($2 == "W") shared["<" $3 ">:"] = 1; next }
    /^[0-9a-f]+ </ { name = $2 }
    $2 ~ /^[vk]/ { wide = 1; if (name in shared) { print object ": " name; delete shared[name]; bad = 1 } }
    END { if (!wide) print object " has no AVX code at all"; exit bad || !wide }
  ' <(nm "$baseline") - || status=1
done
exit "$status"

#!/usr/bin/env bash
# usage: one_error.sh WORDS COMPILER [FLAGS...]
# The compiler reports just one error, which has these words.
set -euo pipefail
errors=$("${@:2}" 2>&1 | grep -E 'error( #[0-9A-Z-]+)?:' || true)
echo "$errors"
[[ $errors == *"$1"* && $(wc -l <<<"$errors") -eq 1 ]]

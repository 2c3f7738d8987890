#!/usr/bin/env bash
# usage: lifetimes.sh SOURCE COMPILER [FLAGS...]
set -euo pipefail
source=$1
shift
warned=$("$@" -fsyntax-only -DDANGLING "$source" 2>&1 |
  sed -n 's/.*lifetimes.cpp:\([0-9]*\):.*Wdangling.*/\1/p' | sort -nu)
diff <(grep -n '// dangles$' "$source" | cut -d: -f1) <(echo "$warned")

#!/usr/bin/env bash
# usage: snippets.sh SOURCE_FOLDER
# Each C++, C and CMake block of the manual stands, but for white space, in a file that tests build.
set -euo pipefail
cd "$1"
tested=$(cat docs/examples/*.c* tests/compile/*.cu tests/packaging/*/*.* tests/cli/*.cpp include/ropekit/plan/schemes/* \
  include/ropekit/config/*.hpp | tr -d ' \n')
count=0
status=0
while read -r place block; do
  count=$((count + 1))
  if [[ $tested != *"$block"* ]]; then
    echo "$place: this block is in no tested file"
    status=1
  fi
done < <(awk '
  /^```(cpp|c|cmake)$/ { place = FILENAME ":" FNR; block = ""; next }
  /^```$/ && place { gsub(/ /, "", block); print place, block; place = "" }
  { block = block $0 }' README.md docs/*.md)
echo "$count blocks"
((count > 0)) && exit "$status"

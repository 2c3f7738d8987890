#!/usr/bin/env bash
# usage: snippets.sh SOURCE_FOLDER
# Each block of code in the manual stands, but for white space, in a file that tests build.
set -euo pipefail
cd "$1"
tested=$(cat docs/examples/*.* docs/examples/{rust/*.rs,java/*.java} tests/compile/*.cu tests/packaging/*/*.* \
  tests/cli/*.cpp tests/interop/ggml_cxx17.cpp include/ropekit/plan/schemes/* include/ropekit/read/json/families/* |
  tr -d ' \n')
count=0
status=0
while read -r place block; do
  count=$((count + 1))
  if [[ $tested != *"$block"* ]]; then
    echo "$place: this block is in no tested file"
    status=1
  fi
done < <(awk '
  /^```(cpp|c|cmake|python|rust|java)$/ { place = FILENAME ":" FNR; block = ""; next }
  /^```$/ && place { gsub(/ /, "", block); print place, block; place = "" }
  { block = block $0 }' README.md docs/*.md)
echo "$count blocks"
((count > 0)) && exit "$status"

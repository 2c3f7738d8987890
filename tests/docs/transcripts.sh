#!/usr/bin/env bash
# usage: transcripts.sh SOURCE_FOLDER PROGRAM_FOLDER
# Runs the commands of each console block in the manual, and expects the output that it shows.
set -euo pipefail
source=$1
PATH=$2:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
ln -s "$source/tools" tools

awk '/^```console$/ { inside = 1; next } /^```$/ { inside = 0 } inside' \
  "$source"/README.md "$source"/docs/*.md >shown
grep '^\$ ' shown | while read -r line; do
  echo "$line"
  bash -c "${line#\$ }" 2>&1 </dev/null || [[ $? -eq 3 ]] # diff and check found something
done >printed
diff shown printed

#!/bin/sh
# An error may only mean that the reply was lost, so look before publishing again.
for attempt in 1 2 3; do
  registry publish "$1" && exit 0
  versions=$(registry versions) || exit 1
  printf '%s\n' "$versions" | grep -qxF "$1" && exit 0
done
exit 1

#!/bin/sh
# Publish a version, trying up to three times. This has a bug: see test_release.py.
for attempt in 1 2 3; do
  registry publish "$1" && exit 0
done
exit 1

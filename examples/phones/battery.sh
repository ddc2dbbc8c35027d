#!/bin/sh
# Answers each device's question with the battery level of the phone that plays it.
# adb finds that phone by itself. It must not read standard input, which holds the questions.
set -eu
while read -r question; do
  device=$(printf '%s\n' "$question" | grep -o '"device":"[^"]*"' | head -n 1)
  level=$("$ADB" shell dumpsys battery </dev/null | sed -n 's/^ *level: \([0-9]*\).*/\1/p' | tail -n 1)
  printf '{%s, "data": {"battery": %s}}\n' "$device" "${level:-null}"
done

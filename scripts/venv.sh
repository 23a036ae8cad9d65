#!/usr/bin/env bash
# Make .venv with Python 3.11 or later, unless a working one is there. PYTHON picks the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."

new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

if new_enough .venv/bin/python; then
  .venv/bin/python -m pip --version >/dev/null 2>&1 && exit
  .venv/bin/python -m ensurepip >/dev/null 2>&1 && exit
fi

candidates=(python3 python3.{15..11} python)
if [ -n "${PYTHON:-}" ]; then candidates=("$PYTHON"); fi

problem="Python 3.11 or later is needed (tried: ${candidates[*]}). Install it, or name one: make PYTHON=/path/to/python"
for python in "${candidates[@]}"; do
  new_enough "$python" || continue
  "$python" -m venv --clear .venv && exit
  problem="$python could not make .venv. On Debian and Ubuntu, install the python3-venv package."
done
echo "$problem" >&2
exit 1

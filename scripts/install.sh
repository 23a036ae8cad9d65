#!/usr/bin/env bash
# Install this checkout into .venv, editable: `scripts/install.sh '.[dev]' [ANOTHER_VENV]`.
# uv is several times quicker; pip takes over wherever uv cannot be had or cannot reach an index.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${2:-.venv}
pip=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check)

# uv does not read pip's settings, so hand it the index that pip would use.
index=${PIP_INDEX_URL:-$("$venv/bin/python" -m pip config get global.index-url 2>/dev/null || true)}
if [ -n "$index" ]; then export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}; fi

{ "${pip[@]}" uv && "$venv/bin/uv" pip install --quiet --compile-bytecode --python "$venv/bin/python" --editable "$1"; } ||
  "${pip[@]}" --editable "$1"

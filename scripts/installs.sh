#!/usr/bin/env bash
# Install the last commit in each way that a user may, and run the demo outside the checkout:
# `scripts/installs.sh [PYTHON...]`. The ways are a fresh clone, a built wheel and a git URL.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export BLACKBOARD_HOME=$scratch/home

demo() {
  (cd "$(mktemp -d "$scratch/elsewhere.XXXX")" && "$1/bin/blackboard" demo >/dev/null)
  echo "$("$1/bin/python" --version): the demo ran from $2"
}

for python in "${@:-python3}"; do
  work=$(mktemp -d "$scratch/python.XXXX")
  git clone --quiet "$checkout" "$work/clone"
  make --silent -C "$work/clone" demo PYTHON="$python" ARGS= >/dev/null
  demo "$work/clone/.venv" "a fresh clone"

  uv=$work/clone/scripts/uv.sh
  "$uv" build --quiet --python "$python" --out-dir "$work/dist" "$work/clone"
  for source in "$work"/dist/*.whl "git+file://$work/clone"; do
    "$uv" venv --quiet --clear --python "$python" "$work/venv"
    "$uv" pip install --quiet --python "$work/venv/bin/python" "$source"
    demo "$work/venv" "${source//"$work"/}"
  done
done

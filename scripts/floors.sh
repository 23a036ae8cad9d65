#!/usr/bin/env bash
# Test the lowest version of each dependency that pyproject.toml allows. Arguments go to pytest.
# With QUICK set, only a plain install is tried, with a few tests of each dependency.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=.venv/floors
export OLDER_DUCKDBS=$PWD/$venv/duckdbs

quick=(
  tests/analytics/test_older_clients.py
  tests/common/test_exporters.py::test_the_console_needs_no_endpoint
  tests/common/test_textfiles.py
  tests/cli/test_completion.py
  tests/control/test_deadlines.py::test_cron_comes_once_across_changes_of_the_clocks
  tests/control/test_metrics.py
  tests/log/test_plain_server.py
  tests/mcp_server/test_stdio.py
  tests/mcp_server/test_tools.py
  tests/topics
  tests/kernel/test_models.py
  tests/kernel/test_values.py
  tests/service/test_http.py::test_mcp_acts_as_the_token_and_its_calls_keep_its_claims
  tests/service/test_http.py::test_mcp_refuses_a_number_that_it_cannot_store
)
need_extras=(tests/demo/test_llm.py tests/demo/test_llm_steps.py tests/graphs tests/frameworks tests/recall/test_recall.py tests/promises)
need_extras+=(tests/extending/test_stored_names.py tests/growth tests/kernel/test_pools.py)
need_extras+=(tests/log/test_accounts.py)
# These need tools that hold our dependencies above their floors, or that are large.
left_out=(tests/frameworks/test_examples.py tests/manual tests/console)
left_out+=(tests/promises/test_surface.py)  # it lists methods that come from the newest pydantic

# Arguments choose extras. The test tools are the newest that leave the floors as they are.
install_floors() {
  scripts/uv.sh pip compile --quiet --python $venv --resolution lowest-direct "$@" pyproject.toml \
    >$venv/floors.txt
  scripts/uv.sh pip install --quiet --python $venv --requirement $venv/floors.txt --editable . \
    grimp httpx2 hypothesis pytest pytest-timeout pytest-xdist ruff setuptools standardwebhooks
}

scripts/uv.sh venv --quiet --clear --python .venv/bin/python $venv
install_floors
for version in 1.4.2 $([ -n "${QUICK:-}" ] || echo 1.4.0 1.5.0); do
  scripts/uv.sh pip install --quiet --python $venv --target "$OLDER_DUCKDBS/$version" "duckdb==$version"
done
if [ -n "${QUICK:-}" ]; then exec $venv/bin/pytest "${quick[@]}" "$@"; fi

# An extra raises the floors of some other packages, so the plain install goes first and alone.
$venv/bin/pytest "${need_extras[@]/#/--ignore=}" "${left_out[@]/#/--ignore=}" "$@"
install_floors --extra langgraph --extra llm --extra s3 --extra semantic
scripts/uv.sh pip install --quiet --python $venv --constraint $venv/floors.txt \
  langgraph-checkpoint-conformance==0.0.2
$venv/bin/pytest "${need_extras[@]}" "${left_out[@]/#/--ignore=}" "$@"

# The MCP SDK has a second floor, in version 2.
scripts/uv.sh pip install --quiet --python $venv --editable . mcp==2.4.0
$venv/bin/pytest tests/mcp_server "$@"

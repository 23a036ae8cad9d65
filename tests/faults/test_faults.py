"""A short, seeded slice of `make faults`, and proof that its checker can fail."""

import ast
import pickle
import sys
from pathlib import Path

import pytest
from faults import agent_checks, agents, checker, evidence, quota_checks, runs, trims
from faults.evidence import Evidence
from faults.forgeries import FORGERIES, last, read_the_past
from faults.nemesis import EmbeddedNemesis

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a full disk is made by prlimit")
SMALL = {"seed": 1, "events": 600, "count": 2, "rest": 0.02}


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BLACKBOARD_HOME", str(folder / "observer"))
        faults = [fault for fault in EmbeddedNemesis.FAULTS if fault not in trims.FAULTS]
        runs.on_embedded(folder, ["trim", *faults], jobs=2, **SMALL)
        return Evidence(folder)


def test_the_embedded_log_survives_a_trim_and_every_other_fault(embedded):
    assert checker.violations(embedded) == []


def test_every_agent_works_and_changes_its_terms(embedded):
    assert {event["agent"] for event in embedded.typed("activation.finished")} == {*agents.AGENTS}
    declared = [e["details"] for e in embedded.typed("subscription.declared")]
    for term in ("agent_concurrency", "partition_by"):
        assert len({terms.get(term) for terms in declared if terms["name"] == "holding"}) > 1


def test_a_cluster_survives_lost_replies_a_trim_forks_and_its_leaders_death(tmp_path):
    faults = ["cut_replies", "cancel_calls", "trim", "fork_while_writing", "kill_leader"]
    runs.on_cluster(tmp_path, faults, jobs=3, **SMALL)
    assert checker.violations(Evidence(tmp_path)) == []


def test_the_checker_catches_a_broken_guard(nats_server, tmp_path):
    location = f"{nats_server.url}/unguarded"
    runs.run(tmp_path, location, [], None, seed=1, events=1800, count=3, broken=True)
    found = "\n".join(checker.violations(Evidence(tmp_path)))
    assert "overwritten unseen" in found
    assert "two holders" in found


def copied(run):
    return pickle.loads(pickle.dumps(run))


@pytest.mark.parametrize(("tamper", "verdict"), FORGERIES)
def test_the_checker_catches_a_false_history(embedded, tamper, verdict):
    run = copied(embedded)
    tamper(run)
    assert verdict in "\n".join(checker.violations(run))


def test_a_stale_read_is_excused_only_during_a_failover(embedded):
    run = copied(embedded)
    read_the_past(run)
    moment = last(run, "ok", "read")["time"]
    run.faults = [{"failover": True, "began": moment - 1, "ended": moment + 1}]
    assert (checker.violations(run), len(checker.stale_in_failover(run))) == ([], 1)
    run.faults = [{"failover": True, "began": moment + 1, "ended": moment + 2}]
    assert len(checker.violations(run)) == 1


@pytest.mark.parametrize("module", [checker, agent_checks, quota_checks, evidence])
def test_the_checker_imports_only_itself_and_the_standard_library(module):
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text())))
    modules = {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        is_ours = node.module == "faults"
        modules |= {f"faults.{name.name}" for name in node.names} if is_ours else {node.module}
    assert modules <= {*sys.stdlib_module_names, agent_checks.__name__, quota_checks.__name__}

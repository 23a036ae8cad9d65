"""Closed boards, keys, roles and topics: through the verbs, and past them."""

import re
from pathlib import Path

import pytest
from support.forging import append, event

from blackboard import Board, Conflict, Denied, Invalid, NotFound
from blackboard.interfaces.cli import main


@pytest.fixture
def owner(board, location):
    with Board.open(location, agent="owner") as owner:
        owner.access.close()
        yield owner


@pytest.fixture
def agent(owner, location, tmp_path):
    """Opens the board as a name, with a key of its own, and by default has that admitted."""
    opened = []

    def open_(name, *, admitted=True):
        opened.append(Board.open(location, agent=name, keys=tmp_path / f"keys{len(opened)}"))
        if admitted:
            owner.access.admit(name, opened[-1].access.whoami().public_key)
        return opened[-1]

    yield open_
    for each in opened:
        each.close()


def is_shut_out(board, topic="a"):
    """Both by the library, and when it signs a commit itself and publishes that."""
    with pytest.raises(Denied):
        board.observe(topic, "x")
    return not append(board, event(topic=topic))


def test_a_closed_board_takes_only_admitted_keys(owner, agent):
    stranger = agent("scout", admitted=False)
    assert is_shut_out(stranger) and not stranger.access.whoami().allowed
    assert not append(stranger, event("access.joined", ""))
    assert [each.claimed_author for each in owner.set_aside()] == ["scout", "scout"]
    with pytest.raises(Denied):
        stranger.access.admit("scout", stranger.access.whoami().public_key)
    scout, successor = agent("scout"), agent("scout")
    assert scout.observe("a", "x").key != successor.observe("a", "y").key
    assert is_shut_out(stranger)
    owner.access.open()
    assert agent("newcomer", admitted=False).observe("a", "x")
    assert is_shut_out(stranger)


def test_rotation_and_revocation_leave_what_was_written(owner, agent):
    old, new = agent("scout"), agent("scout", admitted=False)
    seen = old.observe("a", "before")
    owner.access.rotate("scout", new.access.whoami().public_key)
    assert is_shut_out(old) and new.observe("a", "after")
    assert [key.status for key in owner.access.revoke("scout")] == ["revoked", "revoked"]
    assert is_shut_out(new)
    with pytest.raises(Conflict, match="revoked"):
        owner.access.admit("scout", seen.key)
    assert owner.get(seen).text == "before" and owner.verify().ok


def test_revoking_on_an_open_board_reserves_the_name(owner, agent):
    owner.access.open()
    thief, honest = agent("scout", admitted=False), agent("scout", admitted=False)
    honest.observe("a", "x")
    owner.access.revoke("scout", public_key=thief.observe("a", "x").key[:8])
    assert is_shut_out(thief) and is_shut_out(agent("scout", admitted=False))
    assert honest.observe("a", "y")


def test_each_agent_has_a_namespace_and_the_coordinator_the_shared_one(owner, agent):
    scout, lead = agent("scout"), agent("lead")
    owner.access.grant("scout", topics="scout.>")
    shared = lead.observe("shared.plan", "The plan")
    assert scout.observe("scout.notes", "mine")
    assert is_shut_out(scout, "shared.plan")
    with pytest.raises(Denied):
        scout.state.put("flag", 1)
    assert append(scout, event(topic="scout.x", supersedes=shared.id))
    assert owner.get(shared).status == "current"
    assert scout.tasks.claim(lead.tasks.add("Look")).done("Looked").status == "done"
    owner.access.grant("scout", topics="scout.>", isolated=True)
    with pytest.raises(Denied):
        scout.tasks.add("More")


def test_only_owners_erase_and_only_approvers_approve(owner, agent):
    scout, boss = agent("scout"), agent("boss")
    proposed = scout.decide("plan", "Ship", approver="boss")
    for refused in (
        lambda: scout.erase(proposed, reason="r"),
        lambda: boss.approvals.approve(proposed),
    ):
        with pytest.raises(Denied):
            refused()
    owner.access.grant("boss", roles="approver")
    boss.approvals.approve(proposed)
    assert [each.choice for each in owner.decisions()] == ["Ship"]
    assert is_shut_out(boss) and owner.erase(proposed, reason="r")


def test_a_board_always_keeps_an_owner(owner, agent):
    for lockout in (lambda: owner.access.revoke("owner"), lambda: owner.access.grant("owner")):
        with pytest.raises(Conflict, match="no key"):
            lockout()
    with pytest.raises(Invalid, match="public_key"):
        owner.access.admit("scout", "not a key")
    heir = agent("owner", admitted=False)
    owner.access.rotate("owner", heir.access.whoami().public_key)
    assert is_shut_out(owner) and heir.access.open()


def test_audit_tells_the_story_of_a_record_a_task_and_an_agent(owner, agent):
    scout = agent("scout")
    seen = scout.observe("a", "x")
    owner.observe("a", "unrelated")
    owner.decide("d", "y", because=[seen])
    owner.erase(seen, reason="r")
    task = scout.tasks.claim(owner.tasks.add("Look")).done("Looked")

    def story(subject):
        return " ".join(each.type.partition(".")[2] for each in owner.audit(subject))

    assert story(seen) == "recorded made recorded"
    assert story(task.id[:8]) == "added claimed done"
    assert story("scout") == "admitted granted recorded claimed done"
    with pytest.raises(NotFound):
        owner.audit("nobody")


def test_a_board_can_be_closed_from_its_first_event(location):
    assert main(["init", "--closed", "--board", location]) == 0
    with Board.open(location, agent="scout", create=True, closed=True) as scout:
        assert is_shut_out(scout) and scout.head() == 1


def test_asking_for_a_closed_board_never_gives_an_open_one(board, location):
    with pytest.raises(Conflict, match="is open"):
        Board.open(location, create=True, closed=True)


def test_an_agent_in_a_namespace_can_still_work_with_others(owner, agent, tmp_path):
    scout = agent("scout")
    owner.access.grant("scout", topics="scout.>")
    scout.runs.start("Look", name="r")
    scout.memory.pin(scout.observe("scout.a", "Pool exhausted"))
    scout.decide("scout.d", "Ship", approver="owner")
    scout.checkpoints.save("work", objective="Look")
    scout.inbox.send("owner", "Hello")
    scout.lessons.capture("ValueError: no")
    scout.lessons.add("Say yes")
    scout.results.put("Output")
    scout.turns.record("Looked", folder=tmp_path)
    assert scout.recall("pool") and owner.set_aside() == []


def test_every_test_that_the_guarantees_cite_exists():
    root = Path(__file__).parents[2]
    page = (root / "tests/promises/README.md").read_text()
    cited = re.findall(r"`(tests/[\w/.]+)(?:::(\w+))?`", page)
    assert len(cited) > 20
    for file, name in cited:
        assert (root / file).exists(), file
        assert not name or f"def {name}(" in (root / file).read_text(), name

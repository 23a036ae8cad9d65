"""What a briefing says of others: who is still there, what they left, and what they overruled."""

import pytest
from support.git import repository
from support.work import acting_as

from blackboard import Board, Conflict
from blackboard.common.checkout import working_in
from blackboard.common.delivery import preparing

OVERRULED = "## Your decisions that others have superseded"


@pytest.fixture
def timed(tmp_path, clock):
    with Board.open(tmp_path / "board", agent="ann", create=True, clock=clock) as board:
        yield board


def run_of(board, agent, name):
    return acting_as(board, agent).runs.start("Work", name=name, lease=1800).board


@pytest.mark.parametrize(("quiet", "said"), [(7, "7 seconds"), (119, "119 seconds"), (600, "")])
def test_only_ousting_a_run_that_was_heard_from_moments_ago_gets_a_caution(
    timed, clock, quiet, said
):
    task, theirs = timed.tasks.add("Port it"), run_of(timed, "codex", "one")
    theirs.tasks.claim(task, lease=1800)
    with preparing() as restart:
        theirs.tasks.claim(task, lease=1800, takeover=True)
    clock.advance(quiet)
    with pytest.raises(Conflict, match=f"last heard from {said or '10 minutes'} ago"):
        timed.tasks.claim(task)
    with preparing() as reply:
        timed.tasks.claim(task, takeover=True)
    assert [f"last heard from {said} ago" in each for each in reply.cautions] == [True] * bool(said)
    assert not restart.cautions


def test_a_briefing_says_when_a_run_was_heard_from_and_what_it_left(timed, clock, tmp_path):
    task = timed.tasks.add("Port it")
    with working_in(repository(tmp_path / "repo")):
        crashed = run_of(timed, "codex", "one")
        crashed.tasks.claim(task, lease=1800)
        crashed.turns.record("Port it", files=["src/port.py"])
        timed.inbox.send("one", "This one was read")
        crashed.news()
        timed.inbox.send("one", "Keep the old signature")
        timed.inbox.send("codex", "Mind the index")
        clock.advance(300)
        text = run_of(timed, "codex", "two").orient().text
    assert "(not ended, last heard from 5 minutes ago)" in text
    assert "Z, last heard from 5 minutes ago." in text
    clock.advance(7200)
    timed.inbox.send("codex", "Long after the crash")
    successor = run_of(timed, "gemini", "three")
    lapsed = successor.orient().text
    successor.tasks.claim(task)
    for text in (lapsed, successor.orient().text):
        left = text.partition("## Earlier holders\n")[2].partition("\n##")[0]
        assert 'repo", starting on branch main, last heard from 2 hours ago' in left
        assert all(each in left for each in ("src/port.py", "old signature", "Mind the index"))
        assert left.count("It never read") == 2


def test_an_author_is_told_once_that_another_superseded_its_decision(board):
    claude = acting_as(board, "claude")
    old = board.decide("queue", "Redis")
    board.decide("own", "B", supersedes=board.decide("own", "A"))
    claude.decide("same", "C", supersedes=board.decide("same", "C"))
    head = board.head()
    claude.decide("queue", "SQS", reason="Managed", supersedes=old)
    assert [each.type for each in board.events(after=head)] == ["decision.made"]
    assert OVERRULED in board.orient().text and OVERRULED not in claude.orient().text
    first = run_of(board, "tester", "one")
    told = first.orient().text.partition(f"{OVERRULED}\n")[2].partition("\n##")[0]
    assert told.endswith('"Redis" with "SQS" because "Managed"') and "\n" not in told
    assert not first.news().text
    assert OVERRULED not in run_of(board, "tester", "two").orient().text + board.orient().text


def test_news_of_a_superseded_decision_or_two_weeks_end_the_notice(timed, clock):
    old = [timed.decide(topic, "Redis") for topic in ("queue", "cache")]
    mine, claude = run_of(timed, "ann", "one"), acting_as(timed, "claude")
    claude.decide("queue", "SQS", supersedes=old[0])
    assert "SQS" in mine.news().text
    claude.decide("cache", "None", supersedes=old[1])
    assert timed.orient().text.count("replaced your") == 1
    clock.advance(15 * 86_400)
    assert OVERRULED not in timed.orient().text


def test_a_backlog_and_others_tasks_take_few_lines(timed):
    for n in range(30):
        timed.tasks.add(f"Module {n}", acceptance=[f"Tests {n} pass"])
    for agent in ("a", "b", "c"):
        run_of(timed, agent, agent).tasks.claim_next()
    text = timed.orient(max_chars=9000).text
    headings = [line for line in text.split("\n") if line.startswith("##")]
    assert len(headings) == len({*headings}) and "task.added" not in text
    assert (text.count('"Module '), text.count("held by"), text.count(" pass")) == (7, 3, 1)
    assert "further tasks (`tasks ready`)" in text

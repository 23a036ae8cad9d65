"""What a conversation leaves: a title, a summary, its last turns, and its place in git."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
from support.git import commit, git, head_of, repository, worktree

from blackboard import Board, Conflict, Invalid, NotFound, Team
from blackboard.common.checkout import working_in
from blackboard.common.delivery import preparing
from blackboard.features.runs.verbs import title_from_prompt
from blackboard.features.turns.verbs.turns import record_opening


@pytest.fixture
def repo(tmp_path):
    with working_in(folder := repository(tmp_path / "repo")):
        yield folder


@pytest.fixture
def talk(board):
    """Begins a conversation, as a hook does, and gives its board."""
    with ExitStack() as opened:

        def begin(run, agent="claude"):
            own = opened.enter_context(Board.open(board.location, agent=agent, run=run))
            own.runs.start("A conversation in claude", name=run, lease=1800)
            return own

        yield begin


def test_a_run_keeps_the_title_of_its_first_prompt(board, talk):
    own = talk("one")
    for prompt in (" \n", "Fix the\n login \0" + "test " * 50, "Something else"):
        title_from_prompt(own, prompt, 60)
    own.runs.end()
    title = talk("one").runs.show().run.objective
    assert title.startswith("Fix the login \\x00test") and title.endswith("…") and len(title) <= 120


def test_the_summary_of_its_turns_follows_a_crash_an_end_and_an_erasure(board, talk, repo):
    own = talk("one")
    record_opening(own, repo)
    first = own.turns.record("Call Ada", files=["/home/me/repo/src/ada.py", "b.py"])
    own.tasks.claim(own.tasks.add("Login")).done("Fixed")
    own.turns.record("Now the\ndocs", outcome="Both done", files=["b.py"])
    expected = (
        '2 turns. First asked "Call Ada". Last asked "Now the docs". Outcome: "Both done". '
        'Changed "b.py", "src/ada.py". Finished "Login".'
    )
    assert own.runs.show().run.summary == ""
    crashed = board.at(datetime.now(UTC) + timedelta(hours=1)).runs.show("one").run
    assert (crashed.status, crashed.summary) == ("abandoned", expected)
    ended = own.runs.end()
    assert ended.summary == board.get(ended).summary == board.runs.list()[0].summary == expected
    board.erase(first, reason="Personal")
    left = board.get(ended).summary + str(talk("two").orient())
    assert left.startswith('1 turn. Asked "Now the docs"') and "ada" not in left.lower()
    assert talk("one").runs.end(summary="My own").summary == "My own"


def test_sql_has_the_summary_and_erasing_the_first_turn_takes_the_title(board, talk):
    own, prompt = talk("one"), "Call Ada\nat home " * 20
    title_from_prompt(own, prompt, 60)
    first = own.turns.record(prompt)
    own.runs.end()
    own = talk("one")
    own.turns.record("Now the docs")
    ended = own.runs.end()
    assert ended.objective.startswith("Call Ada") and ended.summary.startswith("2 turns")
    assert board.sql("select summary from runs").fetchall() == [(ended.summary,)]
    board.erase(first, reason="Personal")
    assert board.sql("select objective, summary from runs").fetchall() == [
        ("", '1 turn. Asked "Now the docs".')
    ]
    past = [board.sql(f"from {name}").fetchall() for name in ("runs_history", "events")]
    assert "Ada" not in f"{past} {board.at(first.position).runs.show('one')} {own.orient()}"
    assert board.verify().ok


def test_no_agent_is_woken_by_what_only_carries_a_place(board, talk, repo):
    team, heard = Team("t"), []
    team.agent(name="ear", types=["task.>", "run.>"])(
        lambda wake: heard.append(wake.events[0].type)
    )
    team.run(board, until_idle=True)
    own = talk("one")
    own.runs.renew()
    task = own.tasks.add("Login", not_before="1h")
    own.tasks.update(task, not_before="none")
    claim = own.tasks.claim(task)
    claim.renew()
    claim.done("Fixed")
    own.runs.end()
    team.run(board, until_idle=True)
    assert [each for each in heard if each != "task.updated"] == [
        *("run.started", "run.renewed", "task.added", "task.linked", "task.linked"),
        *("task.claimed", "task.renewed", "task.done", "run.ended"),
    ]


def test_a_summary_is_bounded(talk):
    own = talk("one")
    for turn in range(3):
        own.turns.record("a" * 9000, outcome="b" * 9000, files=[f"{turn}/{n}" for n in range(999)])
    summary = own.runs.end().summary
    assert len(summary) < 1200 and "more" in summary


def test_each_briefing_has_the_right_turns_on_a_busy_board(board, talk, repo):
    for n in range(24):
        board.decide(f"choice.n{n}", f"Option {n} " * 20, reason="It is better " * 20)
        board.lessons.add(
            f"Always keep to house rule number {n}, whatever else is asked. " * 3, by_person=True
        )
        board.tasks.add(f"Task {n} " * 10, description="Long " * 200)
    places = {"red": worktree(repo, "red"), "blue": worktree(repo, "blue"), "green": repo}
    talks = {}
    for colour, folder in places.items():
        with working_in(folder):
            talks[colour] = talk(f"first-{colour}", "codex" if colour == "green" else "claude")
            talks[colour].tasks.claim_next()
    for n in range(6):
        for colour, own in talks.items():
            own.turns.record(f"Paint {colour} {n} " * 30, outcome="It is dry. " * 90)

    def told(own):
        text = str(own.orient(max_chars=4000))
        return [c for c in places if f"Paint {c} 5" in text and f"Paint {c} 4" in text]

    assert [told(own) for own in talks.values()] == [["red"], ["blue"], ["green"]]
    assert told(talk("beside-codex")) == []
    talks["green"].runs.end()
    assert told(talk("after-codex")) == ["green"]
    with working_in(places["red"]):
        assert told(talk("after-a-crash")) == ["red"]


def test_runs_and_finished_tasks_say_where_they_were(board, talk, repo, few_tables, monkeypatch):
    monkeypatch.setattr("support.tables.FEW", ("runs", "tasks"))
    own, began = talk("one"), head_of(repo)
    git(repo, "checkout", "-b", "fix")
    ended = commit(repo)
    task = own.tasks.claim(own.tasks.add("Login")).done("Fixed")
    own.runs.end()
    assert (task.branch, task.commit) == ("fix", ended)
    columns = "worktree, branch, commit, end_branch, end_commit"
    [run] = board.query(f"SELECT {columns} FROM runs").rows
    assert [*run] == [str(repo), "main", began, "fix", ended]
    assert board.query("SELECT commit FROM tasks").rows[0][0] == ended
    resumed = talk("one").runs.show().run
    assert (resumed.commit, resumed.end_commit) == (began, None)
    assert board.tasks.reopen(task, reason="Again").commit is None
    with working_in(None):
        assert board.tasks.claim(task).done("From afar").commit is None


def test_evidence_may_be_a_commit_a_path_or_a_url(board, talk, repo):
    own, head = talk("one"), head_of(repo)
    seen, url = own.observe("login", "It passes"), f"https://example.com/{'long' * 80}"
    claim = own.tasks.claim(own.tasks.add("Login"))
    words = ("it works", "--help", "db.pool", "n/a")
    for wrong in ("0123456789abcdef0123", "0123abc", "commit:nothing", *words):
        with pytest.raises(NotFound, match="commit:HASH"):
            claim.done("Fixed", evidence=[wrong])
    given = [seen.id[:8], head[:7], "HEAD", "commit:main", "commit:abc1234", url]
    given += ["app.py:42", str(repo / "src/app.py"), "Makefile", "src/gone.py"]
    with working_in(repo / "src"), preparing() as reply:
        task = claim.done("Fixed", evidence=given)
    stored = [seen.id, head, "commit:abc1234", url]
    stored += ["src/app.py:42", "src/app.py", "./Makefile", "src/gone.py"]
    assert task.evidence == board.why(task).evidence == stored
    assert ["src/gone.py" in each for each in reply.cautions] == [True]
    decision = own.decide("login.fix", "Retry", because=["https://me:hunter2secret@example.com/a"])
    assert "hunter2" not in decision.because[0]
    assert 'because url "https://' in str(board.why(decision))
    briefing = str(own.orient())
    assert f"commit {head[:12]}" in briefing and "example.com/a" in briefing


def test_audit_tells_a_tasks_story(board, talk, repo):
    task, first, second = board.tasks.add("Login"), talk("one"), talk("two", "codex")
    first.decide("before", "Not about it")
    claim = first.tasks.claim(task)
    claim.renew()
    claim.checkpoint(pending=["Test it"])
    second.orient()
    second.decide("meanwhile", "Not about it")
    second.tasks.claim(task, takeover=True)
    second.tasks.note(task, "It was the cookie")
    second.decide("login.fix", "Drop the cookie")
    second.tasks.done(task, "Fixed", evidence=["src/app.py"])
    story = board.audit(task)
    assert [each.type.partition(".")[2] for each in story] == (
        ["added", "claimed", "saved", "claimed", "noted", "made", "done"]
    )
    finish = story[-1].details
    assert (finish["commit"], finish["evidence"]) == (head_of(repo), ["src/app.py"])


@pytest.mark.local
def test_the_first_turn_can_be_undone_but_not_unasked_from_another_worktree(board, talk, repo):
    own, side, file = talk("one"), worktree(repo, "side"), repo / "src/app.py"
    record_opening(own, repo)
    file.write_text("second\n")
    record_opening(own, repo)
    own.turns.record("Change it", folder=".")
    _, opening = board.turns.list()
    assert opening.attempted == "Before the first turn"
    with working_in(side / "src"):
        assert board.turns.rewind(opening).restored == ["src/app.py"]
        with pytest.raises(Conflict, match=f"{side}.*{repo}"):
            board.turns.rewind(opening, apply=True)
        with pytest.raises(Invalid, match="cannot be restored to"):
            board.turns.rewind(opening, apply=True, folder=side)
        assert file.read_text() == "second\n"
        undo = board.turns.rewind(opening, apply=True, folder=repo).undo
    assert file.read_text() == "first\n"
    git(repo, "clone", ".", clone := repo.parent / "clone")
    with working_in(clone), pytest.raises(Conflict, match="--folder"):
        board.turns.record("In a clone", folder=clone)
        board.turns.rewind(undo, apply=True)
    board.turns.rewind(undo, apply=True)
    assert file.read_text() == "second\n"


def test_a_team_that_finished_tasks_replays_the_same_after_another_commit(board, repo):
    team = Team("t")

    @team.agent(on="job")
    def worker(wake):
        with wake.board.runs.start("Work", name="job") as run:
            run.board.tasks.claim(run.board.tasks.add("Job")).done(
                "Did it", evidence=["src/app.py"]
            )

    board.publish("job", {})
    team.run(board, until_idle=True)
    assert [task.commit for task in board.tasks.list(status="done")] == [head_of(repo)]
    commit(repo)
    for folder in (repo, repo.parent):
        with working_in(folder):
            replayed = team.replay(board)
        assert (replayed.differences, replayed.same) == ([], 1)

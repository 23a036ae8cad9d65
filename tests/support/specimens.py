"""A board that holds every kind of record with content, and a way to read all of a board."""

from graphs.specimens import write_graph

from blackboard import Board, Team
from blackboard.features.agenda.model import webhooks
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index import scans
from blackboard.kernel.write.session import command


def populate(board, word, folder):
    """Write `word` into each type of event that has content."""
    with (
        Board.open(board.location, agent="scout", run="r1") as scout,
        Board.open(board.location, agent="boss") as boss,
        Board.open(board.location, agent="owner") as owner,
    ):
        _write(scout, boss, owner, word, folder)


def _write(board, boss, owner, word, folder):
    said = {"reason": word}
    owner.topics.define("typed.>", {"type": "object", "title": word}, description=word)
    owner.trust.set("somebody", 0.5, **said)
    # By the rule and not the verb, which would look the host up.
    added = webhooks.WebhookAdded(origin=word, on=["none"], types=[], subscription="webhook:a")
    request = {"id": None, "added": added, "public_key": "ab" * 32, "from_now": True}
    owner._session.write(command("webhooks.add", webhooks.add, None, **request))
    owner.drawers.set({"box": {"about": word, "paths": ["src/*"]}})
    board.runs.start(word, name=board.run)
    board.runs.end(board.run, summary=word)
    board.runs.start(word, name=board.run)
    rich = {"value": word, "tags": [word], "data": {word: word}, "source": word}
    seen = board.observe(
        "a", word, about="q", entities=[word], relations=[(word, "is", "x")], **rich
    )
    twin, working = board.observe("a", word), board.observe("a", word, working=True)
    board.publish("a", {word: word})
    board.state.put("flag", word)
    board.agenda.focus("a", weight=2, **said)
    for step in ("pin", "unpin", "archive", "restore"):
        getattr(board.memory, step)(twin, **said)
    board.memory.merge(twin, seen, **said)
    board.memory.promote(working, **said)
    shared = {"action": "promote", "memory": seen.id, "topic": "shared.a", **said}
    board.memory.apply([shared])
    board.memory.apply([{"action": "demote", "memory": working.id, **said}])
    board.decide("d", word, rejected=[word], because=[seen], **said)
    board.retract(working, **said)
    for number, settle in enumerate(
        (boss.approvals.approve, boss.approvals.reject, board.approvals.withdraw)
    ):
        settle(board.decide(f"d{number}", word, approver=boss.agent), **said)
    task = board.tasks.add(word, description=word, acceptance=[word], metadata={word: word})
    board.tasks.update(task, title=f"{word}!", expect=task.version, metadata={"more": word})
    board.tasks.note(task, word)
    claim = board.tasks.claim(task)
    claim.step("once", lambda: word)
    claim.checkpoint(objective=word, done=[word], pending=[word], resume=word, state=word)
    claim.fail(word, retry=True)
    board.tasks.claim(task).done(word)
    board.tasks.reopen(task, **said)
    board.tasks.cancel(task, **said)
    checked = board.tasks.add(word, approver=boss.agent)
    boss.approvals.reject(board.tasks.claim(checked).done(word), **said)
    board.inbox.send(boss.agent, word, data={word: word})
    board.lessons.capture(word, command=word, path=word)
    lesson = board.lessons.add(word)
    board.lessons.edit(lesson, f"{word}!", expect=lesson.version)
    board.lessons.reject(lesson, **said)
    board.results.put(word)
    board.turns.record(word, outcome=word, files=[word], errors=[word], folder=folder)
    board.agenda.subscribe("worker", team="crew", on="jobs", max_attempts=1, max_failures=1)
    board.publish("jobs", {})
    activation = board.agenda.next(team="crew")
    board.agenda.fail(activation.id, error="ValueError", traceback=word)
    _calls(board, word)
    write_graph(board, word)
    owner.erase(board.observe("a", "spare"), **said)


def _calls(board, word):
    team = Team("callers")

    @team.agent(on="calls", partition_by="data.who")
    def caller(wake):
        wake.step("ask", lambda: word)
        wake.wait_for("answer", "answers", where={"about": word})

    call = board.publish("calls", {"who": word})
    team.run(board, until_idle=True)
    board.agenda.reply(call, {word: word})
    board.chains.cancel(call, reason=word)


def records(board):
    """Every version of every record, as the index gives them to readers."""
    view = board._session.view()
    found = []
    for kind in KINDS.values():
        origins = sorted({row["position"] for row in scans.version_rows(view, kind, 0)})
        found += [each._as_of(view.now) for each in view.records_at(kind, origins)]
    return [each.model_dump_json() for each in found]


def read_everything(board, word="x"):
    """The answers of the reads that range over the whole board."""
    lists = (board.tasks, board.runs, board.inbox, board.lessons, board.approvals, board.state)
    lists += (board.turns, board.results, board.topics, board.drawers, board.entities)
    lists += (board.breakers, board.agenda)
    reads = [group.list for group in lists]
    reads += [board.events, board.decisions, board.conflicts, board.tasks.ready]
    reads += [board.agenda.parked, board.agenda.focuses, board.lessons.traces, board.memory.budgets]
    answers = [list(read()) for read in reads]
    answers += [board.status(), board.orient(), board.tasks.graph(), board.memory.survey()]
    answers += [list(board.recall(word, history=True)), board.beliefs("q"), records(board)]
    for (id,) in board._session.view().query(
        "SELECT id FROM events WHERE position <= ?", [board.head()]
    ):
        answers.append(board.get(id).model_dump_json())
    return answers


def every_table(board):
    return [board.sql(f'select * from "{table.name}"').fetchall() for table in board.tables()]

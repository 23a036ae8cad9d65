"""What an operator is told of each fault, and whether the buttons beside it cure it."""

import json
import re
from html import unescape

import pytest
from pydantic import BaseModel
from support.console import MARKUP
from support.work import acting_as

from blackboard import Invalid, Team
from blackboard.interfaces.console import parts
from blackboard.interfaces.console.screens import parked_causes

from .drawing import drawn, read, words


class Report(BaseModel):
    id: int


def buttons(markup):
    """By its label, each button's verb and arguments, and the words of its confirmation."""
    form = r'<form data-verb="(.*?)" data-arguments="(.*?)".*?>(.*?)<button.*?>(.*?)</button>'
    return {
        label: (verb, json.loads(unescape(given)), words(asked))
        for verb, given, asked, label in re.findall(form, markup)
    }


def press(board, label, **more):
    verb, given, _ = buttons(drawn(board, "/"))[label]
    group, name = verb.split("/")
    getattr(getattr(board, group), name)(**given, **more)


def park(board, *ids):
    def component(wake, report: Report):
        raise ConnectionError(f"It answered {report.id}")

    team = Team("triage")
    team.agent(on="report", max_attempts=1, max_failures=None)(component)
    for id in ids:
        board.publish("report", {"id": id})
    team.run(board, until_idle=True)


def test_a_lapsed_claim_needs_nobody_and_a_late_task_is_not_offered_for_cancelling(still, clock):
    task = still.tasks.add("Bisect", due="1h")
    acting_as(still, "coder").tasks.claim(task, lease=60)
    clock.advance(61)
    assert "Nothing needs you" in read(still, "/")
    assert [each.id for each in still.tasks.ready()] == [task.id]
    clock.advance("1h")
    assert "1 overdue task" in read(still, "/") and not buttons(drawn(still, "/"))


def test_cancelling_a_task_says_so_and_names_it(still):
    still.tasks.add(f"Bisect {MARKUP}"[:60])
    [(label, (_, _, asked))] = buttons(drawn(still, "/tasks")).items()
    assert label == "Cancel task" and f"Bisect {MARKUP}"[:60].strip() in asked


def test_parked_events_are_counted_by_error_each_with_its_remedy(still):
    park(still, "x", 500, 503, 503, 503)
    for said in read(still, "/"), read(still, "/agent", name="component"):
        assert re.search("3 × .*503 .*1 × The data does not fit Report.* 1 × .*500", said)
        assert "Drop the event" not in said and "the first being" not in said
    assert set(buttons(drawn(still, "/"))) == {"Retry these 3", "Retry it", "Drop"}
    press(still, "Retry these 3")
    press(still, "Retry it")
    assert set(buttons(drawn(still, "/"))) == {"Drop"}
    [unfit] = still.agenda.parked()
    assert unfit.traceback.endswith("Drop the event, or correct the class Report and retry it.")
    press(still, "Drop", reason="Malformed")
    assert not still.agenda.parked()


def test_many_parked_events_are_counted_in_part_and_say_so(still, monkeypatch):
    monkeypatch.setattr(parked_causes, "MOST_READ", 5)
    park(still, *range(7))
    said = read(still, "/")
    assert "errors of the oldest 5" in said and "2 more with other errors" in said
    press(still, "Retry all")
    assert not still.agenda.parked()


def test_a_loop_is_cancelled_at_its_breaker_which_then_needs_nobody(still):
    team = Team("drafts")
    team.agent(on="draft", name="critic", max_depth=4)(lambda wake: wake.publish("notes", {}))
    team.agent(on="notes", name="writer", max_depth=4)(lambda wake: wake.publish("draft", {}))
    still.publish("draft", {})
    team.run(still, until_idle=True)
    stopped = still.head()
    assert "critic drafts breaker open 0" in read(still, "/agents")
    assert "lets the loop run again" in buttons(drawn(still, "/"))["Reset breaker"][2]
    press(still, "Cancel chain", reason="A loop")
    assert "Nothing needs you" in read(still, "/")
    assert "1 open breaker" in read(still, "/", at=stopped)
    agents = drawn(still, "/agents")
    assert "breaker open" not in agents and "Cancel chain" not in agents
    _, given, asked = buttons(agents)["Reset breaker"]
    assert "does not run again" in asked
    still.breakers.reset(**given)
    assert not still.agenda.list() and "Open breakers" not in read(still, "/agents")


@pytest.mark.parametrize(("budget", "cost", "offered"), [(6.5, 7, "13"), (1, 4.2, "9")])
def test_a_raised_budget_is_filled_in_above_what_was_spent(still, budget, cost, offered):
    still.quotas.define("model", budget=budget)
    team = Team("spending")
    team.agent(on="t", name="spender")(
        lambda wake: wake.step("ask", lambda: wake.spend(cost), quota="model")
    )
    still.observe("t", "Work")
    team.run(still, until_idle=True)
    assert f'name="budget" value="{offered}"' in drawn(still, "/")


def test_screens_speak_without_ratings_commands_or_event_types(still):
    for name in "first", "second":
        still.agenda.subscribe(name, on=["t"])
    seen = still.observe("t", "Work")
    assert "It is ready, but first goes first." in read(still, "/agent", name="second")
    still.agenda.finish(still.agenda.next().id)
    for name in "first", "second":
        assert not re.search(r"rated \d|`", read(still, "/agent", name=name, tab="options"))
    assert "lists the ids" not in read(still, "/record", id="0" * 20)
    assert "<code>tab</code> cannot be" in drawn(still, "/agent", name="first", tab="x")
    page = drawn(still, "/record", id=still.decide("q", "Yes", because=[seen]).id)
    assert ">observation</span>" in page and "observation.recorded" not in page


ADVICE = {
    "`runs list` lists them; `runs start` begins one.": "",
    "Correct the query; `tables` lists what it can read.": "Correct the query.",
    "`access whoami` shows its key; the owner can admit it.": "The owner can admit it.",
    "Check the address. Then use `approvals withdraw`.": "Check the address.",
    "Use a token that may; `blackboard tokens add` makes one.": None,
    "Write 1.5; or write 2.": None,
}
"""Hints, and what the console shows of each. None means all of it."""


def test_errors_in_panels_and_notices_leave_out_advice_for_the_command_line(console, still):
    page = console(still).page
    in_notice = "hint => import('/ui/server.js').then(each => each.withoutCommands(hint))"
    for hint, shown in ADVICE.items():
        shown = hint if shown is None else shown
        assert page.evaluate(in_notice, hint) == shown
        in_panel = words(str(parts.failure(Invalid("No.", hint))))
        assert in_panel == f"No. {shown}".replace("`", "").strip()
    assert "Give a topic" in words(str(parts.failure(Invalid("No.", "Give a `topic` too."))))
    assert "<code>blackboard runs start</code>" in drawn(still, "/runs")


def test_an_agent_that_the_board_has_never_met_has_no_page(still):
    before = still.observe("t", "Early").position
    acting_as(still, "coder").observe("t", "Late")
    assert "No agent called 'nobody'" in read(still, "/agent", name="nobody")
    assert "No agent called 'coder'" in read(still, "/agent", name="coder", at=before)
    assert "Late" in read(still, "/agent", name="coder")

"""The overview, the agents' screen and one agent's."""

import re
import runpy
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.console import MARKUP
from support.forging import append, commit, event, log_of
from support.work import acting_as, work

from blackboard import Team
from blackboard.features.agenda.model import webhooks
from blackboard.features.agenda.queries import activity, spending, trends
from blackboard.interfaces.console.screens import agent as agent_screen
from blackboard.interfaces.console.screens import agent_parts
from blackboard.kernel.write.session import command
from blackboard.log import frames

from .drawing import drawn, read

TRACEBACK = f'Traceback:\n  File "mail.py", line 3\n    {"send() " * 100}end\nRefused: {MARKUP}'


@pytest.fixture
def triage():
    """The example's team, with a model that answers at once."""
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/triage.py"))

    async def ask_model(wake, aspect, report):
        wake.spend(0.01)
        return "low"

    example["analyse"].__globals__["ask_model"] = ask_model
    return example["team"]


def fail(board, name, times=1):
    for _ in range(times):
        board.agenda.fail(board.agenda.next(among=[name]).id, error="Refused", traceback=TRACEBACK)


def break_mailer(board):
    """Three events are parked, a breaker is open, and a fourth event waits."""
    board.agenda.subscribe("mailer", on=["mail"], max_attempts=1)
    board.observe_many([{"topic": "mail", "text": MARKUP}] * 4)
    fail(board, "mailer", 3)
    assert board.agenda.next(among=["mailer"]) is None


def test_a_newcomer_finds_and_clears_each_fault(console, board, triage):
    board.quotas.define("model", budget=0.03, concurrency=1)
    for report in {"id": 1, "text": "Crash"}, {"id": 2, "text": "Typo"}, {"id": MARKUP}:
        board.publish("report.new", report)
    triage.run(board, until_idle=True)
    break_mailer(board)
    board.tasks.claim(board.tasks.add(MARKUP)).fail(MARKUP)
    board.observe_many([{"topic": "noise", "text": "Unrelated"}] * 700)
    broken, shown = board.head(), console(board)
    needs = shown.panel("Needs you")

    def click(within, name):
        expect(shown.screen).not_to_have_attribute("data-settling", "")
        within.get_by_text(name, exact=True).first.click()

    def need(name):
        return needs.get_by_role("group", name=name, exact=True)

    expect(need("open breakers")).to_contain_text("3 of its events in a row failed")
    expect(need("failing agents")).to_contain_text(f"Refused: {MARKUP}")
    expect(need("parked events")).to_contain_text("6 parked events")
    shown.check_looks()
    click(need("open breakers"), "Reset breaker")
    expect(need("open breakers")).to_have_count(0)
    click(need("spent budgets"), "Raise budget…")
    need("spent budgets").get_by_label("New budget").fill("2.5")
    click(need("spent budgets"), "Raise budget")
    expect(need("spent budgets")).to_have_count(0)
    assert [(each.budget, each.concurrency) for each in board.quotas.list()] == [(2.5, 1)]

    shown.open("/agent", name="mailer", tab="parked")
    parked = shown.panel("Parked events")
    parked.locator(".traceback summary").first.click()
    assert parked.locator("pre").first.inner_text() == TRACEBACK
    shown.check_looks()
    click(parked, "Drop…")
    parked.get_by_label("Reason").first.fill("spam")
    click(parked, "Drop")
    expect(parked.get_by_role("listitem")).to_have_count(2)
    click(parked, "Retry all")
    expect(parked).to_contain_text("It has parked no event")
    assert [item.pending for item in board.agenda.list(of="mailer")] == [3]

    shown.open("/agents", at=broken)
    expect(shown.panel("Who wakes whom").get_by_role("link", name="mailer")).to_contain_text(
        "breaker open"
    )
    expect(shown.panel("Quotas")).to_contain_text("budget spent")
    expect(shown.screen.locator("[data-verb]")).to_have_count(0)
    shown.check_looks()


def test_an_empty_board_helps_and_a_sound_one_is_calm(still):
    assert "Nothing is on this board yet" in read(still, "/")
    assert "No agent has subscribed" in read(still, "/agents")
    still.observe("notes", "Hello")
    words = read(still, "/")
    assert "Nothing needs you" in words and "Nothing is on this board" not in words
    assert f"Id {still.status().id} Access Open" in words


def test_what_needs_a_person_shows_however_old_it_is(still, clock):
    coder = acting_as(still, "coder")
    for number in range(60):
        coder.decide(f"choice.n{number}", f"Choice {number}.", approver="boss")
    still.lessons.fix(still.lessons.capture("No module named pytest").id, "Use the venv")
    coder.tasks.claim(still.tasks.add("Dropped", due="1h"), lease=60)
    still.agenda.subscribe("reader", team="ops", on=["choice.>"])
    still.agenda.subscribe("hourly", every="1h")
    early, written = read(still, "/"), still.head()
    assert not re.search("no worker|lapsed|overdue", early)
    clock.advance("40d")
    words = read(still, "/")
    for said in "60 approvals", "1 draft lesson", "1 overdue task", "57 more":
        assert said in words
    assert "2 agents with no worker" in words and "hourly has a timer that is overdue" in words
    assert "reader has 60 events waiting, the oldest for 40.0 d" in words
    assert "Choice 59." in read(still, "/", need="approvals", cursor=50)
    assert read(still, "/", at=written).count("no worker") == 0
    assert still.head() == written


def test_an_agent_whose_worker_died_has_none(still, clock):
    still.agenda.subscribe("reader", on=["t"])
    still.observe("t", "Work")
    still.agenda.next(lease=60)
    assert "reader default running" in read(still, "/agents")
    clock.advance(61)
    assert "1 agent with no worker" in read(still, "/")
    assert "lease ran out" in read(still, "/agent", name="reader", tab="calls")


def test_only_the_owner_is_offered_a_disabled_webhook(still):
    hook = acting_as(still, "owner").webhooks.add("http://127.0.0.1:9/in", allow_private=True)
    disable = command("disable", webhooks.disable, None, id=hook.id)
    acting_as(still, hook.subscription)._session.write(disable)
    words = read(still, "/")
    assert "1 disabled webhook" in words and f"webhooks redeliver {hook.id}" in words
    assert "127.0.0.1:9" not in words
    assert 'data-verb="webhooks/redeliver"' in drawn(acting_as(still, "owner"), "/")


def test_the_graph_marks_a_loop_and_its_breaker(still):
    team = Team("drafts")
    team.agent(on="draft", name="critic", max_depth=4)(lambda wake: wake.publish("notes", {}))
    team.agent(on="notes", name="writer", max_depth=4)(lambda wake: wake.publish("draft", {}))
    still.publish("draft", {})
    team.run(still, until_idle=True)
    arrows = re.findall(r'class="arrow ([^"]*)" data-key="([^"]*)"', drawn(still, "/agents"))
    assert sorted(arrows) == [
        ("plain", "tester → critic"),
        ("warn dashed", "critic → writer"),
        ("warn dashed", "writer → critic"),
    ]
    assert "critic (breaker open)" in read(still, "/agents")
    assert "Stopped critic -> writer" in read(still, "/agent", name="writer")


def test_a_long_backlog_is_read_in_part_and_says_so(still, monkeypatch):
    monkeypatch.setattr(agent_parts, "MOST_COUNTED", 60)
    monkeypatch.setattr(agent_screen, "_MOST_READ", 60)
    still.agenda.subscribe("keyed", on=["t"], partition_by="about", agent_concurrency=2)
    still.agenda.subscribe("serial", on=["t"])

    def write(keys):
        still.observe_many([{"topic": "t", "text": "Work", "about": key} for key in keys])

    def cost():
        return [
            work(still, lambda n=n: drawn(still, "/agent", name=n)) for n in ("keyed", "serial")
        ]

    write("abb")
    still.agenda.next(among=["keyed"])
    for name in "keyed", "serial":
        why = " ".join(still.agenda.why(name).sentences[:2]).partition(", beginning")[0]
        assert why in read(still, "/agent", name=name)
    write(f"k{n}" for n in range(100))
    short = cost()
    write(["hot"] * 1000)
    assert all(
        b.calls < a.calls * 1.2 and b.steps < a.steps * 1.2
        for a, b in zip(short, cost(), strict=True)
    )
    words = read(still, "/agent", name="keyed")
    assert "Backlog (more than 60)" in words and "oldest 60 waiting events" in words
    words = read(still, "/agent", name="keyed", all="yes")
    assert '"hot" 1,000 ready' in words and "1–25 of 103 partitions" in words
    assert "1,101–1,103 of 1,103 events" in read(
        still, "/agent", name="serial", all="yes", cursor=5000
    )


def test_errors_are_paged_through_other_agents_failures(still, monkeypatch):
    monkeypatch.setattr(activity, "WINDOW", 2)
    for name in "rare", "often":
        still.agenda.subscribe(name, on=[name], max_attempts=1, max_failures=None)
        still.observe_many([{"topic": name, "text": "Work"}] * 2)
    fail(still, "rare")
    fail(still, "often", 2)
    first = drawn(still, "/agent", name="rare", tab="errors")
    assert "None of these 2 failures" in first
    [older] = re.findall(r"cursor=(\d+)", first)
    assert "send() end Refused" in read(still, "/agent", name="rare", tab="errors", cursor=older)
    assert "last 2 activations" in read(still, "/agents")


def test_erased_records_and_bad_addresses_draw(still):
    break_mailer(still)
    for parked in still.agenda.parked():
        acting_as(still, "owner").erase(parked.event, reason="private")
        acting_as(still, "owner").erase(parked.id, reason="private")
    for tab in "backlog", "calls", "errors", "options", "parked":
        words = read(still, "/agent", name="mailer", tab=tab)
    assert "Its traceback was erased" in words and MARKUP not in words + read(still, "/")
    assert "tab cannot be 'x'" in read(still, "/agent", name="mailer", tab="x")
    assert "cursor must be a whole number" in read(still, "/agent", name="mailer", cursor="-1")
    assert "30 days period cannot be 'x'" in read(still, "/", period="x")
    assert "No agent fits" in read(still, "/agents", team="x")


def test_an_author_with_no_subscription_has_a_page(still):
    coder = acting_as(still, "coder")
    coder.tasks.claim(still.tasks.add("Bisect"))
    coder.observe("notes", "It began on Monday")
    words = read(still, "/agent", name="coder")
    assert "no subscription" in words and "Bisect" in words and "It began on Monday" in words
    assert "No agent called" in read(still, "/agent", name=MARKUP)


def test_charts_are_exact_and_outlast_idleness(still, clock):
    still.agenda.subscribe("reader", on=["t"])
    for wait in 4, 6, 11:
        still.observe("t", "Work")
        clock.advance(wait)
        still.agenda.finish(still.agenda.next().id, cost=0.25)
    clock.advance("9d")
    words = read(still, "/", period="15m")
    assert "idle since 2030-01-01 12:00:21" in words and "Estimated" not in words
    assert "12:00:00 events: 3 failures: 0 finished calls: 3" in words
    assert "12:00:00 median: 6.0 s longest: 11.0 s" in words and "0.75 in all" in words
    assert "0.75 in all" in read(still, "/")


@pytest.mark.slow
def test_history_adds_no_work_and_is_estimated_fairly(still, clock, triage, monkeypatch):
    for module, name, bound in [
        (activity, "WINDOW", 20),
        (trends, "MOST_READ", 15),
        (trends, "MOST_COUNTED", 30),
        (spending, "MOST_ADDED", 60),
        (trends, "_SAMPLED_POSITIONS", 400),
    ]:
        monkeypatch.setattr(module, name, bound)
    still.quotas.define("model", budget=1000)
    break_mailer(still)
    still.agenda.subscribe("unserved", team="ops", on=["mail"], partition_by="about")
    still.agenda.subscribe("passed", team="others", on=["mail"])
    pages = [("/", {"period": "24h"}), ("/agents", {}), ("/agent", {"name": "tester"})]
    pages += [("/agent", {"name": name}) for name in ("summary", "unserved", "passed")]

    def add_history(numbers):
        for n in numbers:
            still.publish("report.new", {"id": n, "text": "Crash"})
            asked = acting_as(still, "coder").decide(f"q.n{n}", "Yes", approver="tester")
            still.approvals.approve(asked.id)
            still.tasks.cancel(still.tasks.add("Old"))
        triage.run(still, until_idle=True)
        still.observe_many([{"topic": "noise", "text": "Old"}] * 10 * len(numbers))

    def costs():
        return [work(still, lambda p=p, a=a: drawn(still, p, **a)) for p, a in pages]

    monkeypatch.setattr("blackboard.kernel.index.selections._NEAR", 10)
    add_history(range(6))
    before = costs()
    add_history(range(6, 54))
    add_history(range(54, 60))
    for page, few, many in zip(pages, before, costs(), strict=True):
        assert many.calls < few.calls * 1.2 and many.steps < few.steps * 1.2, (page, few, many)
    assert "Estimated from a sample" in read(still, "/", period="24h")
    [hour] = trends.stretches(
        still._session.view(), [clock(), clock() + timedelta(hours=1)], bounded=False
    )
    assert hour.is_sampled and hour.sums.finished == 240
    assert hour.sums.cost == pytest.approx(1.8)


def test_damaged_and_unreadable_events_are_named(still):
    still.agenda.subscribe("reader")
    still.observe("t", "Its author has joined")
    bare = commit(still, event())
    log_of(still).append(bare._replace(contents=[frames.ERASED]).encode())
    for type in "from.the_future", "activation.started", "activation.failed":
        append(still, event(type, "a"))
    words = read(still, "/")
    assert "1 event lost content" in words and bare.envelope.events[0].id[:8] in words
    assert "3 events cannot be read" in words
    assert "reader default ready" in read(still, "/agents")
    assert bare.envelope.events[0].id in drawn(still, "/agent", name="reader")
    assert "It has never failed" in read(still, "/agent", name="reader", tab="errors")


def test_a_sleep_that_nobody_ends_shows_that_there_is_no_worker(still, clock):
    team = Team("slow")
    team.agent(on="t", name="sleeper")(lambda wake: wake.sleep("nap", "1h"))
    team.agent(on="t", name="last", priority=-1)(lambda wake: wake.publish("done", {}))
    still.observe("t", "Work")
    team.run(still, goal="done")
    assert 'At "nap" it sleeps' in read(still, "/agent", name="sleeper", tab="calls")
    assert "Nothing needs you" in read(still, "/")
    clock.advance("2h")
    assert "1 agent with no worker" in read(still, "/")


def test_costs_too_large_to_add_up_leave_the_overview_standing(still):
    still.agenda.subscribe("reader", on=["t"])
    for _ in range(2):
        still.observe("t", "Work")
        still.agenda.finish(still.agenda.next().id, cost=1e308)
    assert "finished calls: 2" in read(still, "/")

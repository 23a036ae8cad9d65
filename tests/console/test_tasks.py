"""The Tasks screen, in a browser and as the server draws it."""

import random
import re
from datetime import timedelta

import htpy
import pytest
from playwright.sync_api import expect
from support.console import MARKUP, PHONE
from support.work import acting_as, work

from blackboard import Board
from blackboard.features.tasks.model.tasks import standing
from blackboard.features.tasks.queries import progress, shapes, survey
from blackboard.features.tasks.queries.survey import Wanted
from blackboard.interfaces.console.screens.task_detail import task_panels

from .drawing import drawn, jetstream_if_slow, pages, visit, words


def detail(board, task):
    return str(htpy.fragment[task_panels(visit(board, "/record"), board.get(task.id))])


def keys(html):
    return re.findall(r'data-key="([0-9a-f]{20})"', html)


@jetstream_if_slow
def test_a_lead_clears_failed_work_and_frees_files(console, board):
    coder = acting_as(board, "coder")
    broken = board.tasks.add(f"Migrate {MARKUP}", labels=["db"], due="2020-01-01T00:00Z")
    waiting = board.tasks.add("Deploy", depends_on=[broken])
    held = board.tasks.add("Write docs")
    coder.tasks.claim(broken).fail(MARKUP)
    coder.tasks.claim(held, lease=3600)
    coder.checkpoints.save(held.id, objective="Docs", done=["read"], pending=[MARKUP])
    coder.reservations.add(["docs/*.md"], reason=MARKUP)
    board.observe_many([{"topic": "noise", "text": "n"}] * 700)
    then = board.head()

    tab = console(board)
    screen = tab.open("/tasks")

    def row(task):
        return screen.locator(f'tr[data-key="{task.id}"]')

    expect(row(held)).to_contain_text(re.compile("Held by coder until.*1 of 2 done"))
    expect(row(waiting)).to_contain_text(f"Waits for Migrate {MARKUP} (failed)")
    expect(row(broken)).to_contain_text("overdue")
    tab.check_looks()
    row(broken).get_by_role("button", name="Retry").click()
    expect(row(broken)).to_contain_text("ready")
    row(waiting).get_by_text("Cancel task…").click()
    row(waiting).get_by_label("Reason").fill("Not this week")
    row(waiting).get_by_role("button", name="Cancel task", exact=True).click()
    screen.get_by_role("link", name="1 Cancelled").click()
    expect(screen.locator("tbody tr")).to_have_count(1)
    expect(row(waiting)).to_contain_text("Not this week")
    row(waiting).get_by_text("Reopen…").click()
    row(waiting).get_by_role("button", name="Reopen", exact=True).click()
    expect(screen.get_by_role("link", name="0 Cancelled")).to_be_visible()
    assert board.get(waiting.id).round == 2

    tab.open("/tasks", tab="graph")
    screen.get_by_role("link", name="Deploy").press("Enter")
    expect(screen.get_by_role("heading", name="Around Deploy")).to_be_visible()
    expect(screen.locator(".box")).to_have_count(2)
    tab.check_looks()
    tab.page.set_viewport_size(PHONE)
    tab.open("/tasks", tab="graph", id=waiting.id, steps=1)
    assert screen.locator(".graph").evaluate("graph => graph.scrollLeft") > 100

    expect(tab.open("/tasks", tab="checkpoints")).to_contain_text(MARKUP)
    screen.get_by_role("link", name="Reservations").click()
    screen.get_by_text("Release…").click()
    screen.get_by_role("button", name="Release", exact=True).click()
    expect(tab.page.get_by_text("The files are released.")).to_be_visible()
    assert board.reservations.list() == []

    expect(tab.open("/tasks", tab="reservations", at=then)).to_contain_text("docs/*.md")
    tab.open("/tasks", status="failed", at=then)
    expect(row(broken)).to_contain_text("failed")
    expect(screen.locator(".action")).to_have_count(0)


def test_a_lapsed_lease_is_never_shown_as_held(still, clock):
    task = still.tasks.add("Slow")
    acting_as(still, "coder").tasks.claim(task, lease=60)
    assert "Held by coder" in words(drawn(still, "/tasks", holder="coder"))
    clock.advance(61)
    for html in (
        drawn(still, "/tasks"),
        detail(still, task),
        drawn(still, "/tasks", tab="graph", id=task.id),
    ):
        assert "The lease of coder lapsed" in words(html)
        assert "Held" not in html and ">claimed</span>" not in html
    assert keys(drawn(still, "/tasks", holder="coder")) == []
    assert "Held by coder" in words(drawn(still, "/tasks", at=still.head()))


def test_paging_reaches_every_task_though_they_lapse_and_change(still, clock):
    every = [still.tasks.claim(still.tasks.add(f"T{n}"), lease=60).task.id for n in range(55)]
    clock.advance(61)
    paging = pages(still, "/tasks", status="lapsed")
    first = next(paging)
    still.tasks.cancel(every[0])
    still.tasks.cancel(every[-1])
    [second] = paging
    assert keys(first) + keys(second) == every
    assert "51–55 of 55 tasks" in words(second) and ">cancelled</span>" in second


def random_work(board, clock, seed, size):
    chance, made = random.Random(seed), []
    groups = [board.tasks.add(f"Group {n}").id for n in range(chance.choice([0, 3]))]
    for n in range(size):
        made.append(
            board.tasks.add(
                f"T{n}",
                parent=chance.choice([None, *groups]),
                depends_on=chance.sample(made, min(n, chance.choice([0, 0, 1, 2]))),
                labels=chance.sample(["a", "b"], chance.randint(0, 2)),
                not_before=chance.choice([None] * 6 + [30, 9000]),
                due=chance.choice([None, None, 30, 9000]),
                approver=chance.choice([None, None, "lead"]),
            ).id
        )
    for task in board.tasks.ready().items[: size // 3]:
        claim = board.tasks.claim(task, lease=chance.choice([30, 9000]))
        match chance.randrange(6):
            case 0 | 1:
                claim.done("Done")
            case 2:
                claim.fail("No")
            case 3:
                board.tasks.cancel(task)
    clock.advance(timedelta(seconds=60))
    board.observe("noise", "Time has passed")
    return groups


@pytest.mark.parametrize("seed", range(4))
def test_lists_and_counts_agree_with_the_verbs_now_and_in_the_past(still, clock, seed, monkeypatch):
    groups = random_work(still, clock, seed, 45)
    if seed % 2:  # labels and parents are then too common to be looked up
        monkeypatch.setattr(survey, "_few", lambda view, wanted: None)
    for board in still, still.at(still.head() - 12):
        view = board._session.view()
        for by in {}, {"label": "a"}, {"holder": "tester"}, *({"parent": id} for id in groups[:1]):
            asked = {"labels": ["a"]} if "label" in by else by
            every = board.tasks.list(**asked).items
            expected = {
                **{
                    name: {t.id for t in every if standing(t, view.now) == name}
                    for name in survey.LIVE + survey.FINISHED
                },
                "open": {t.id for t in board.tasks.list(status="open", **asked)},
                "overdue": {t.id for t in every if t.overdue},
                "all": {t.id for t in every},
            }
            assert expected["ready"] == expected["all"] & {t.id for t in board.tasks.ready()}
            counts = survey.counts(view, Wanted(**by))
            for status, ids in expected.items():
                listed = survey.listed(view, Wanted(status, **by)).first(99)
                assert ({t.id for t in listed}, counts[status]) == (ids, len(ids)), (status, by)


def test_an_erased_task_is_not_shown_as_ready_until_it_has_a_title(still):
    def ready():
        view = still._session.view()
        listed = [each.id for each in survey.listed(view, Wanted("ready")).first(9)]
        assert listed == [each.id for each in still.tasks.ready()]
        assert listed == [t.id for t in still.tasks.list() if standing(t, view.now) == "ready"]
        assert survey.counts(view, Wanted())["open"] == 2
        assert still.tasks.graph().count("[ready]") == len(listed)
        return listed

    erased, other = still.tasks.add("A secret"), still.tasks.add("Paint")
    with Board.open(still.location, agent="owner") as owner:
        owner.erase(erased.id, reason="It is a secret")
    assert ready() == [other.id]
    still.tasks.update(erased.id, title="Sand", expect=still.get(erased.id).version)
    assert ready() == [erased.id, other.id]


@pytest.mark.parametrize("seed", range(6))
def test_the_pictures_are_small_and_account_for_every_task_and_link(
    still, clock, seed, monkeypatch
):
    monkeypatch.setattr(shapes, "MOST_BOXES", 8)
    random_work(still, clock, seed, 40)
    live = {t.id: t for t in still.tasks.list() if t.status not in ("done", "cancelled")}
    tops = {id for id, task in live.items() if not task.parent}
    shown = [keys(html) for html in pages(still, "/tasks", tab="graph")]
    assert max(map(len, shown)) <= 8
    assert sorted(id for each in shown for id in each) == sorted(tops)

    def top(id):
        return live[id].parent or id

    links = {(top(n), top(id)) for id, task in live.items() for n in task.depends_on if n in live}
    for shape in shapes.pictures(still._session.view(), Wanted())[0]:
        inside = shape.tasks.keys()
        assert set(shape.arrows) == {(a, b) for a, b in links if a != b and {a, b} <= inside}
        for id in inside:
            others = {end for link in links if id in link for end in link}
            assert shape.beyond[id] == len(others - inside)
            children = [task for task in live.values() if task.parent == id]
            assert sum(shape.folded.get(id, {}).values()) == len(children)


def test_a_neighbourhood_counts_what_it_leaves_out_and_leads_to_it(still):
    finished = still.tasks.add("Finished")
    still.tasks.claim(finished).done("Yes")
    chain = [still.tasks.add("First")]
    for n in range(2):
        chain.append(still.tasks.add(f"Then {n}", depends_on=chain[-1:]))
    hub = still.tasks.add("Hub", depends_on=[finished, chain[-1]])
    for n in range(45):
        still.tasks.add(f"Spoke {n}", depends_on=[hub])
    html = drawn(still, "/tasks", tab="graph", id=hub.id[:8])
    assert len(keys(html)) == shapes.MOST_BOXES and finished.id not in keys(html)
    assert "Show 1 done" in html and "the other 7 next to it" in html
    assert finished.id in keys(drawn(still, "/tasks", tab="graph", id=hub.id, done="yes"))
    assert "1–10 of 45 tasks" in words(detail(still, hub))
    near = drawn(still, "/tasks", tab="graph", id=chain[0].id, steps=1)
    assert keys(near) == [chain[0].id, chain[1].id] and "blocked · +1" in near


def test_a_task_in_full_and_once_erased(still):
    parent = still.tasks.add("Whole")
    task = still.tasks.add("Part", parent=parent, acceptance=[MARKUP], description="Secret")
    still.tasks.add("Later", depends_on=[task])
    still.tasks.claim(task).step("count", lambda: 9007199254740993)
    still.tasks.note(task, "A remark")
    still.tasks.update(task, metadata={"ticket": "OPS-7"})
    still.checkpoints.save(task.id, objective="Go", pending=["left"])
    still.checkpoints.save(task.id, objective="Go", pending=["right"], branch=True)
    still.reservations.add(["src/a.py"])
    head, html = still.head(), detail(still, task)
    for said in MARKUP, "Part of Whole", "Needed by", "9007199254740993", "A remark", "src/a.py":
        assert said in words(html)
    assert "OPS-7" in html and "forked: 2" in html and "Subtasks" not in html and "<img" not in html
    assert keys(detail(still, parent)) == [task.id] and still.head() == head

    still.erase(task.id, reason="Asked")
    for html in (
        detail(still, task),
        *(drawn(still, "/tasks", tab=t) for t in ("", "graph", "checkpoints")),
    ):
        assert "Secret" not in html and ">Part<" not in html
    assert "(erased)" in drawn(still, "/tasks")


def test_older_checkpoints_are_reached_past_superseded_ones(still, monkeypatch):
    monkeypatch.setattr(progress, "WINDOW", 4)
    old, last = still.checkpoints.save("old", objective="Old"), []
    for _ in range(9):
        last = [still.checkpoints.save("busy", objective="Busy", supersedes=last or None).id]
    shown = [keys(html) for html in pages(still, "/tasks", "Older", tab="checkpoints")]
    assert shown == [last, [], [old.id]]


@pytest.mark.parametrize(
    "asked",
    [
        {"status": "' OR 1"},
        {"parent": "nothing"},
        {"cursor": "9" * 30},
        {"cursor": "1.999-0"},
        {"tab": "graph", "id": "ffffffff"},
        {"tab": "graph", "cursor": "x"},
        {"tab": "reservations", "cursor": "x"},
    ],
)
def test_a_bad_parameter_is_explained_beside_the_filters(still, asked):
    still.tasks.add("One")
    html = drawn(still, "/tasks", **asked)
    assert 'role="alert"' in html and 'class="filters"' in html


def test_finished_work_adds_nothing_to_the_cost(still, monkeypatch):
    monkeypatch.setattr(survey, "MOST_COUNTED", 10)
    monkeypatch.setattr(shapes, "MOST_READ", 50)
    monkeypatch.setattr(progress, "WINDOW", 50)
    group = still.tasks.add("Group")
    first = still.tasks.add("First", parent=group, labels=["rare"])
    still.tasks.add("Second", depends_on=[first], labels=["common"])
    still.tasks.claim(first, lease=9000)
    screens = [
        *({"status": each} for each in ("", "done", "all", "overdue")),
        *({"tab": each} for each in ("graph", "checkpoints", "reservations")),
        *({"label": each} for each in ("rare", "common")),
        {"holder": "tester"},
        {"tab": "graph", "id": first.id},
    ]

    def costs(more):
        for _ in range(more):
            task = still.tasks.add("Old", labels=["common"], parent=group)
            claim = still.tasks.claim(task)
            still.checkpoints.save(task.id, objective="Go")
            claim.done("Yes")
        found = []
        for asked in screens:
            drawn(still, "/tasks", **asked)
            found.append(work(still, lambda asked=asked: drawn(still, "/tasks", **asked)))
        return found

    for asked, before, after in zip(screens, costs(55), costs(165), strict=True):
        assert all(b <= a * 1.1 + 20 for a, b in zip(before, after, strict=True)), asked
    assert "over 10 Done" in words(drawn(still, "/tasks"))
    done = list(pages(still, "/tasks", status="done"))
    assert "51–100 of more than 100 tasks" in words(done[1])
    assert "201–220 of 220 tasks" in words(done[-1])


def test_a_refused_button_gives_no_advice_for_the_command_line(console, still):
    task = still.tasks.add("Deploy")
    still.tasks.claim(task).fail("No disk")
    tab = console(still)
    screen = tab.open("/tasks")
    tab.page.route("**/console/pulse", lambda route: None)  # so that the button stays
    tab.page.wait_for_function("import('/ui/screen.js').then(each => each.draw({gently: true}))")
    still.tasks.retry(task)
    with tab.page.expect_response("**/v1/**") as answer:
        screen.get_by_role("button", name="Retry").click()
    error = answer.value.json()["error"]
    assert "`" in error["hint"]
    expect(tab.page.locator("#notice")).to_have_text(error["message"])

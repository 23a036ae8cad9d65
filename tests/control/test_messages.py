"""Handlers that take their events' data as pydantic models."""

from __future__ import annotations

import typing
from datetime import date

import pytest
from pydantic import BaseModel

from blackboard import Invalid, Team, Wake


class Bug(BaseModel, strict=True):
    id: int
    seen: date = date(2030, 1, 1)


def test_a_message_that_does_not_fit_is_parked_at_once_and_opens_no_breaker(board):
    team, got = Team("t"), []

    @team.agent(on="bug")
    async def triage(wake: Wake, bug: Bug) -> None:
        got.append(bug)

    for data in [*[{"id": "secret"}] * 4, Bug(id=1)]:
        board.publish("bug", data)
    outcome = team.run(board, until_idle=True)
    assert (got, outcome.failed, outcome.parked, outcome.breakers) == ([Bug(id=1)], 4, 4, 0)
    parked = board.agenda.parked()[0]
    assert parked.reason == "invalid"
    assert "does not fit Bug. id: Input should be a valid integer" in parked.traceback
    assert "secret" not in parked.traceback


@pytest.mark.parametrize("options", [{}, {"concurrency": 2}])
def test_a_list_gets_the_batch_without_its_misfits(board, options):
    class Local(BaseModel):
        id: int

    team, got = Team("t"), []

    @team.agent(on="bug", batch=3, **options)
    def triage(wake: Wake, bugs: list[Local]) -> None:
        got.append([bug.id for bug in bugs])

    for id in [0, 1, 2, 3, "x", 5]:
        board.publish("bug", {"id": id})
    assert team.run(board, until_idle=True).parked == 1
    assert sorted(got) == [[0, 1, 2], [3], [5]]


def test_a_parameter_with_a_default_is_left_alone(board):
    team, got = Team("t"), []

    @team.agent(on="bug")
    def triage(wake: Wake, bug: Bug | None = None) -> None:
        got.append(bug)

    board.publish("bug", {"id": 1})
    team.run(board, until_idle=True)
    assert got == [None]


def one(wake: Wake, bug: Bug) -> None: ...
def untyped(wake, bug): ...
def unknown(wake, bug: Missing): ...  # noqa: F821


@pytest.mark.parametrize(
    ("handler", "options", "said"),
    [
        (one, {"batch": 2}, r"list\[Bug\]"),
        (one, {"join": ["a", "b"]}, r"list\[Bug\]"),
        (one, {"every": 5}, "no messages"),
        (untyped, {}, "pydantic model"),
        (unknown, {}, "Missing"),
    ],
)
def test_a_handler_that_could_not_be_called_is_refused(handler, options, said):
    with pytest.raises(Invalid, match=said):
        Team("t").agent(**options)(handler)


@pytest.mark.parametrize("annotation", ["Bgu", "Bug.Missing", "a bug", typing.List, list])  # noqa: UP006
def test_an_annotation_that_names_no_model_is_refused(annotation):
    def triage(wake, bug): ...

    triage.__annotations__["bug"] = annotation
    with pytest.raises(Invalid, match="`bug`"):
        Team("t").agent()(triage)

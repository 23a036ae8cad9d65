"""What the console's page asks the server for. These routes serve that page alone."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from htpy import Node, a, fragment, p, span
from starlette.responses import JSONResponse, Response

from blackboard.common.errors import BlackboardError, Denied, NotFound
from blackboard.features.history.verbs.reading import last_erasure
from blackboard.kernel.model.rules import PerhapsTrimmed

from . import parts
from .visit import Visit, address

SCREENS = {
    "/": "overview:overview",
    "/agents": "agents:agents",
    "/agent": "agent:agent",
    "/chains": "chains:chains",
    "/chain": "chain:chain",
    "/runs": "runs:runs",
    "/run": "runs:run",
    "/events": "events:events",
    "/record": "record:record",
    "/tasks": "tasks:tasks",
    "/knowledge": "knowledge:knowledge",
    "/reviews": "reviews:reviews",
    "/sql": "sql:sql",
}
"""For each address, a module of `screens` and its function."""
BY_TOPIC = ("/events", "/record", "/knowledge")
"""The screens that respect a token's topics. A token that is limited by topic gets no other."""
DOWNLOADS = {"/sql": "sql:download"}


def answer(part: str, visit: Visit) -> Response:
    if part == "pulse":
        return JSONResponse(_pulse(visit))
    if part == "screen":
        return JSONResponse({**_pulse(visit), **_frame(visit), "html": drawn(visit)})
    if part == "download":
        response: Response = _found(DOWNLOADS, visit)(visit)
        return response
    raise NotFound("The console has no such part.", "Load the page again.")


def _pulse(visit: Visit) -> dict[str, Any]:
    """What the page polls for, to tell whether its screen is out of date."""
    head = visit.present.head()
    return {"head": head, "erased": last_erasure(visit.present)}


def _frame(visit: Visit) -> dict[str, Any]:
    """What the page shows around every screen."""
    token = visit.token
    return {
        "agent": token.agent,
        "rights": _rights(visit),
        "screens": list(BY_TOPIC if token.topics else SCREENS),
        "moment": _moment(visit),
    }


def _rights(visit: Visit) -> str:
    if visit.token.topics:
        return f"may read {', '.join(visit.token.topics)}"
    if visit.token.read_only:
        return "read-only"
    if not visit.identity.allowed:
        return "read-only: not admitted to this closed board"
    return ", ".join(["may act", *(each for each in visit.identity.roles if each != "writer")])


def _moment(visit: Visit) -> dict[str, Any] | None:
    """The moment on show, and the one before it. No moment lies inside a commit."""
    try:
        view = visit.view
    except BlackboardError:
        return None  # the screen says what is wrong with the address
    first = view.commit_at(view.position).first if view.position else 1
    return {"position": view.position, "time": view.now.isoformat(), "earlier": max(1, first - 1)}


def drawn(visit: Visit) -> str:
    screen: Node
    try:
        visit.board  # noqa: B018  a bad moment is reported once, not by every panel
        screen = str(fragment[_found(SCREENS, visit)(visit), _trimmed(visit)])
    except BlackboardError as error:
        if isinstance(error, PerhapsTrimmed) and not visit["cold"]:  # such as a chain's root
            return drawn(Visit(visit.present, visit.token, visit.here(cold="yes")[1:]))
        back = a(".button", href=address("/", at="now"))["Go to the start"]
        onward = _trimmed(visit) if isinstance(error, NotFound) else None
        heading = parts.heading("This cannot be shown")
        screen = str(fragment[heading, parts.failure(error), onward, back])
    return screen.encode(errors="replace").decode()


def _trimmed(visit: Visit) -> Node:
    """A banner that offers to include cold storage on a trimmed board. SQL always includes it."""
    if visit.path == "/sql" or not (floor := visit.view.floor()):
        return None
    return p(".banner", data_key="trimmed")[
        span[
            f"The board is trimmed through position {floor:,}, so lists and totals leave out "
            "finished work up to there. Reading it for the first time can take minutes."
        ],
        a(".button", href=address(visit.path, **visit.kept(()), cold="yes"))[
            "Include cold storage"
        ],
    ]


def _found(among: dict[str, str], visit: Visit) -> Callable[[Visit], Any]:
    """The function for the visit's path, if its token may open that path."""
    if visit.path not in among:
        raise NotFound(f"There is no screen at {visit.path[:100]}.", "Check the address.")
    if visit.token.topics and visit.path not in BY_TOPIC:
        raise Denied(
            f"This token is limited to the topics {', '.join(visit.token.topics)}.",
            "It can open Events, Knowledge and the records that those show.",
        )
    module, _, name = among[visit.path].partition(":")
    draw: Callable[[Visit], Any] = getattr(import_module(f"{__package__}.screens.{module}"), name)
    return draw

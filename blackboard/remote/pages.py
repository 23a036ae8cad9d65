"""Results that are more than data: lists, and the handles of claims and runs."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from blackboard.common.errors import Invalid
from blackboard.kernel.write.pages import Listing, Page, check_trim

from .wire import Parts

if TYPE_CHECKING:
    from .request import Request

WINDOW = 1000
"""How many records of a page travel together. It must be a multiple of a `Page`'s batch."""


class PinnedView(NamedTuple):
    """Takes the place of a local board's view."""

    position: int
    now: datetime


def parts_of(value: Any, pin: list[Any] | None) -> Parts | None:
    """How to send a list or a handle. None for any other value.

    `pin` is the moment at which the call can be repeated for more records. Without one, the whole
    page is sent at once.
    """
    if isinstance(value, Page):
        offset, length, view = value._offset, len(value), value._selection.view
        public = {name: each for name, each in vars(value).items() if not name.startswith("_")}
        public.pop("cursor", None)
        if pin is None:
            public["total"] = value.total
        told = {
            "moment": [view.position, value._now],
            "trimmed_at": value._selection.trimmed_at,
            "offset": offset,
            "limit": value._limit,
            "end": offset + length + (value.cursor is not None),
            "items": value[: WINDOW if pin else None],
        }
        return Parts(type(value), {**told, "pin": pin, "public": public})
    if isinstance(value, Listing):
        return Parts(type(value), vars(value))
    if hasattr(value, "_handed_over"):
        return Parts(type(value), value._handed_over())
    return None


def window(page: Page[Any], start: int | None, trimmed_at: int) -> list[Any] | int:
    """A window of records from the offset `start`. With no `start`, the length of the list."""
    check_trim(trimmed_at, page._selection.trimmed_at)
    return page.total if start is None else list(Page(page._selection, start, WINDOW))


def rebuilt(request: "Request", kind: type, parts: Any) -> Any:
    made: Any
    if issubclass(kind, Page):
        made = kind.__new__(kind)
        selection = cast(Any, _RemoteSelection(request, parts))
        Page.__init__(made, selection, parts["offset"], parts["limit"])
        vars(made).update(parts["public"])
    elif issubclass(kind, Listing):
        made = kind.__new__(kind)
        vars(made).update(parts)
    elif hasattr(kind, "_taken_over"):
        made = kind._taken_over(request.session, *parts)
    else:
        raise Invalid(f"The server sent a {kind.__name__}.", "Upgrade agent-blackboard here.")
    return made


class _RemoteSelection:
    """Takes the place of a page's selection. For more records, it repeats the call at its pin."""

    def __init__(self, request: "Request", parts: dict[str, Any]) -> None:
        self.view = PinnedView(*parts["moment"])
        self._request, self._pin, self._end = request, parts["pin"], parts["end"]
        self.trimmed_at = parts["trimmed_at"]
        self._offset: int = parts["offset"]
        self._held: tuple[int, list[Any]] = self._offset, parts["items"]

    def positions(self, offset: int = 0, limit: int | None = None) -> range:
        return range(offset, self._end)[:limit]

    def count(self) -> int:
        return int(self._again(None))

    def load(self, places: Sequence[int]) -> list[Any]:
        if not places:
            return []
        start, items = self._held
        if not start <= places[0] <= places[-1] < start + len(items):
            start = places[0] - (places[0] - self._offset) % WINDOW
            self._held = start, items = start, self._again(start)
        return [items[place - start] for place in places]

    def _again(self, start: int | None) -> Any:
        arguments = {**self._request.arguments, "limit": 1}
        return self._request.ask(at=self._pin, arguments=arguments, window=[start, self.trimmed_at])

"""What a feature is given when it adds to a briefing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from blackboard.common.errors import Corrupt, Unavailable
from blackboard.kernel.index.view import View
from blackboard.kernel.model import quoting
from blackboard.kernel.model.briefing import MOST_LINES as MOST_LINES
from blackboard.kernel.model.briefing import Section
from blackboard.kernel.model.rules import State


class Reader:
    """The agent that has asked for a briefing."""

    def __init__(self, _briefing: "Gathering", /) -> None:
        self._briefing = _briefing

    @property
    def agent(self) -> str:
        """Its name."""
        return self._briefing.agent

    @property
    def state(self) -> State:
        """The board that the briefing describes."""
        return self._briefing.view

    def quoted(self, text: str) -> str:
        """Put an agent's words in quotes, on one line, cut to suit the briefing's size."""
        return quoting.quoted(text, self._briefing.width // 2)

    def section(self, heading: str, lines: Sequence[str], *, command: str) -> Section:
        """Make a section of the first 20 lines. Offer 21, and it says that there are more.

        Args:
            command: The command that gives the whole list, such as "bookmarks list".
        """
        return listed(heading.lower(), command, heading, [*map(str, lines)])


@dataclass
class Gathering:
    """A briefing that is being put together, as stock features see it."""

    view: View
    agent: str
    run: str | None
    width: int
    """How many characters of one text to show."""
    max_chars: int
    told: set[str] = field(default_factory=set)
    """The ids of the records that earlier sections hold."""
    listed: set[str] = field(default_factory=set)
    """The short ids that begin the lines of earlier sections."""
    details: list[Section] = field(default_factory=list)
    """Sections that are held back until each piece of work has had its summary."""


def through_reader(gather: Callable[[Reader], Iterable[object]], asked: Gathering) -> list[Section]:
    """A plug-in's sections. If its function fails, the briefing says so and keeps the rest."""
    try:
        given = list(gather(Reader(asked)))
        sections = [each for each in given if isinstance(each, Section)]
        if len(sections) < len(given):
            raise TypeError("it must yield what `reader.section` gives")
    except (Corrupt, Unavailable):
        raise
    except Exception as error:
        why = quoting.quoted(f"{type(error).__name__}: {error}", asked.width)
        return [Section("a plug-in's fault", "orient", "", [f"{gather.__module__} failed: {why}"])]
    return sections


def listed(what: str, call: str, heading: str, lines: Sequence[str], first: int = 3) -> Section:
    """A section from a query that was asked for one more than `MOST_LINES`."""
    more = len(lines) > MOST_LINES
    return Section(what, call, f"## {heading}", lines[:MOST_LINES], first, more)

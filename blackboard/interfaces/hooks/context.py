"""What a hook puts before the model: as much as its host will take, and the rest at later hooks.

Invariant: nothing is noted as shown, on the board or on this host, until the host has the reply.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from blackboard.common.delivery import once_shown, preparing
from blackboard.features.briefing.verbs.notices import MESSAGES
from blackboard.interfaces import host_notes
from blackboard.interfaces.preferences import HEADING, preferences

from . import mirror
from .conversation import Conversation
from .hosts import Json
from .notes import OWED, REST_OWED, noting_trouble

MAX_BYTES = 9_000
"""Claude Code and Cursor take 10,000 characters, and Codex 2,500 tokens of four bytes."""
LEAST_CHARS = 300
AGAIN_SECONDS = 30 * 60
"""How soon a context is again shown a rule or a warning that applies."""
_PREFERENCES_OWED = "preferences-owed"
_PREFERENCE_CHARS = 2000
_MIRROR_CHARS = 1500
_GAP = "\n\n"


class Context:
    """One reply's text. Parts get their room in the order that they are added."""

    def __init__(self, talk: Conversation) -> None:
        self._talk = talk
        self._parts: list[str] = []
        self._afterwards: list[Callable[[], None]] = []
        self._given: list[str] = []
        """The ids of the lessons that are already in this reply."""
        self._asked = ""
        self.more: dict[str, Any] = {}
        """Other fields for the reply."""
        self.heard = False
        """Whether any text has reached the host."""

    def add(
        self, make: Callable[[int], object], *, most: int = MAX_BYTES, first: bool = False
    ) -> None:
        """Add the text that `make` gives, if there is room for any.

        `make` takes a limit in characters. Room is counted in bytes, so it is called again with a
        lower limit until its text fits.
        """
        chars = room = min(most, MAX_BYTES - sum(_size(part + _GAP) for part in self._parts))
        with noting_trouble():
            while chars >= LEAST_CHARS:
                with preparing() as delivery:
                    text = str(make(chars) or "")
                if _size(text) <= room:
                    if text:
                        self._parts.insert(0 if first else len(self._parts), text)
                    self._afterwards.append(delivery.done)
                    return
                chars = min(chars, len(text)) * room // _size(text) - 1

    def add_lessons(self, *, again: bool = False, most: int = 5000, **occasion: str | None) -> None:
        """Add the lessons that apply. Unless `again`, those that were shown lately are left out."""
        talk, shown = self._talk, self._talk.own("lessons")

        def make(chars: int) -> object:
            without = (
                [] if again else [*talk.notes.items(shown, within=AGAIN_SECONDS), *self._given]
            )
            advice = talk.board.lessons.relevant(**occasion, without=without, max_chars=chars)
            once_shown(lambda: talk.notes.add(shown, advice.lessons))
            latest[:] = advice.lessons
            return advice

        latest: list[str] = []
        self.add(make, most=most)
        self._given += latest

    def add_for_prompt(self, asked: str) -> None:
        """Add the lessons that a prompt calls for. Memories get what room is left at the end."""
        if asked.strip():
            self.add_lessons(prompt=asked, most=3000)
            self._asked = asked

    def add_once(self, key: str, text: str) -> None:
        """Add a short text, unless this context was given the one with that key lately."""
        talk, shown = self._talk, self._talk.own("warnings")

        def make(chars: int) -> str:
            once_shown(lambda: talk.notes.add(shown, [key]))
            return text

        if key not in talk.notes.items(shown, within=AGAIN_SECONDS):
            self.add(make)

    def add_what_is_due(self) -> None:
        """Add the briefing if it is owed, or else the news."""
        talk = self._talk
        if any(map(talk.notes.has, (OWED, REST_OWED))) and not talk.event.subagent:
            owed = talk.notes.has(OWED)
            mirror.sync(talk, before_briefing=True)
            talk.notes.drop(*map(talk.own, ("lessons", "warnings", "preferences")))
            if owed or not talk.notes.read(REST_OWED):
                self.add(self._preferences, most=MAX_BYTES // 4)
            self.add(partial(mirror.untold, talk), most=_MIRROR_CHARS)
            self._add_shell_flags()
            self.add(self._briefing if owed else self._news, first=True)
            self.once_sent(lambda: talk.notes.drop(REST_OWED))
        else:
            self.add(self._news, first=True)
            if talk.event.moment == "subagent" or talk.notes.has(talk.own(_PREFERENCES_OWED)):
                self.add(self._preferences)
            if talk.event.moment == "subagent":
                self._add_shell_flags()
            elif not talk.event.subagent:
                self.add(partial(mirror.untold, talk), most=_MIRROR_CHARS)

    def has_messages(self) -> bool:
        """Whether a message waits that this context has not been told."""
        with noting_trouble(), preparing():
            return MESSAGES in str(self._news(MAX_BYTES)).split("\n")
        return False

    def once_sent(self, record: Callable[[], None]) -> None:
        self._afterwards.append(record)

    def send(self) -> None:
        talk = self._talk
        if self._asked:
            self.add(self._memories, most=2500)
        text = _GAP.join(self._parts)
        if not (text or self.more):
            talk.reply({})
        elif not talk.reply(self._in_hosts_form(text)):
            return
        self.heard = bool(text)
        for record in self._afterwards:
            with noting_trouble():
                record()

    def _in_hosts_form(self, text: str) -> Json:
        host, event = self._talk.host, self._talk.event
        if event.moment == "stop":
            return host.going_on(text)
        return host.telling(event, text, **self.more)

    def _news(self, chars: int) -> object:
        subagent = self._talk.event.subagent
        context = host_notes.digest(subagent) if subagent else None
        return self._talk.board.news(max_chars=chars, context=context)

    def _add_shell_flags(self) -> None:
        if flags := self._talk.shell_flags():
            said = f"End each `blackboard` shell command with `{flags}`, or it will not be yours."
            self.add(lambda chars: said)

    def _briefing(self, chars: int) -> object:
        once_shown(lambda: self._talk.notes.drop(OWED))
        return self._talk.board.orient(max_chars=chars)

    def _memories(self, chars: int) -> str:
        kinds = ("observation", "decision", "task", "note", "checkpoint", "other_turn")
        hits = self._talk.board.recall(self._asked, limit=3, kinds=kinds, max_chars=chars * 4 // 5)
        return f"From the blackboard. {hits}" if hits else ""

    def _preferences(self, chars: int) -> str:
        notes = self._talk.notes
        shown, owed = self._talk.own("preferences"), self._talk.own(_PREFERENCES_OWED)
        known = notes.items(shown)
        waiting = {host_notes.digest(line): line for line in preferences(self._talk.board)}
        waiting = {key: line for key, line in waiting.items() if key not in known}
        given, room = {}, chars - len(HEADING)
        for key, line in waiting.items():
            said = line if len(line) <= _PREFERENCE_CHARS else f'{line[:_PREFERENCE_CHARS]}…"'
            if len(said) < room:
                given[key], room = said, room - len(said) - 1

        def record() -> None:
            notes.add(shown, given)
            if len(given) < len(waiting):
                notes.write(owed)
            else:
                notes.drop(owed)

        once_shown(record)
        return "\n".join([HEADING, *given.values()]) if given else ""


@contextmanager
def telling(talk: Conversation) -> Iterator[Context]:
    """Gather a reply and send it. Use it only at an event whose reply the model is given.

    Any text at a stop makes the agent go on, so news is added then only if it includes a message.
    """
    stopping = talk.event.moment == "stop"
    with host_notes.telling(talk.board.location, talk.run) as our_turn:
        if our_turn and not (stopping or talk.notes.has(OWED)):
            mirror.follow_git(talk)
        yield (context := Context(talk))
        if our_turn and (not stopping or context.has_messages()):
            context.add_what_is_due()
        context.send()


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))

"""`Board`: opening and closing one, and finding its verbs in the features' manifests."""

import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

import blackboard
from blackboard._stock import VERBS
from blackboard.common.errors import Invalid
from blackboard.kernel import installed
from blackboard.kernel.manifest import load
from blackboard.kernel.model.values import Moment
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Group, Verb, plain, python_only, verb
from blackboard.kernel.write.wiring import Location, Progressed, identify, open_session, open_writer
from blackboard.kernel.write.writer import Author, Writer
from blackboard.log import locate
from blackboard.operations.compaction_schedule import CompactionSchedule

if TYPE_CHECKING:
    from blackboard._stock import StockVerbs as _Base
else:
    _Base = object


class _Unloaded:
    """A placeholder on `Board` for a verb or a group, which replaces itself at first use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, board: "Board | None", owner: type) -> Any:
        feature = next(each for each in installed.features() if self._name in each.verbs)
        found = load(feature, feature.verbs[self._name])
        member: Any = found if isinstance(found, Verb) else Group(found)
        if vars(Board).get(self._name) is self:
            setattr(Board, self._name, member)
        return member.__get__(board, owner)


def _add_verbs(names: Iterable[str]) -> None:
    for name in names:
        if name not in vars(Board):
            setattr(Board, name, _Unloaded(name))


def add_plug_ins() -> None:
    """Give `Board` the verbs of the installed plug-ins. Opening a board does so."""
    _add_verbs(name for feature in installed.plug_ins().features for name in feature.verbs)


class Board(_Base):
    """A shared, durable memory. Make one with `Board.open`; any number of threads may use it."""

    _here = True

    def __init__(self, session: Session) -> None:
        self._session = session

    @classmethod
    def open(
        cls,
        location: Location | None = None,
        *,
        agent: str | None = None,
        run: str | None = None,
        token: str | None = None,
        create: bool = False,
        closed: bool = False,
        replicas: int = 1,
        keys: Location | None = None,
        nats_options: Mapping[str, Any] | None = None,
        clock: Callable[[], datetime] | None = None,
    ) -> Self:
        """Open the board in a folder, at `nats://host:4222/NAME`, or through `https://host:8000`.

        Args:
            location: By default `BLACKBOARD`, or else the board of the working folder.
            agent: The name to write under; by default `BLACKBOARD_AGENT`, or else your login.
            run: Marks what you write as one run's; by default `BLACKBOARD_RUN`.
            token: For a server's address; by default `BLACKBOARD_TOKEN`. It names the agents that
                you may be, and the first is the default.
            create: Make the board if there is none. A server always has one.
            closed: Make it closed, so that only admitted keys write; refuse one that is open.
            replicas: How many servers keep a JetStream board that this call makes.
            keys: Another folder for signing keys; by default `BLACKBOARD_KEYS`.
            nats_options: Passed to `nats.connect`, for credentials and TLS.
            clock: Replaces an embedded log's clock, for tests.
        """
        if locate.is_served(resolved := locate.resolve(location)):
            from blackboard.remote.session import open_remote

            given = {"keys": keys, "nats_options": nats_options, "clock": clock}
            for name, value in (*given.items(), ("replicas", replicas != 1)):
                if value:
                    raise Invalid(
                        f"`{name}` is set on the server, so a thin client does not take it.",
                        "Leave it out.",
                    )
            add_plug_ins()
            return cls(open_remote(resolved, token, agent, run, Board, closed=closed))
        if token is not None:
            raise Invalid("`token` is for an https:// address.", "Leave it out, or give one.")
        author = identify(agent, run)
        writer = open_writer(
            resolved,
            create=create,
            replicas=replicas,
            keys=keys,
            nats_options=nats_options,
            clock=clock,
        )
        return cls._on(writer, author, create=create, closed=closed)

    @classmethod
    def from_export(
        cls,
        file: Location,
        location: Location | None = None,
        *,
        agent: str | None = None,
        replicas: int = 1,
        nats_options: Mapping[str, Any] | None = None,
        progress: Progressed | None = None,
    ) -> Self:
        """Check an export, take it into a new or still empty board, and open that.

        If it is interrupted, call it again. The other parameters are as for `open` and `export`.
        """
        from blackboard.operations.copies.verbs import import_export

        author = identify(agent, None)
        writer = import_export(
            file, location, progress, replicas=replicas, nats_options=nats_options
        )
        return cls._on(writer, author, create=False, closed=False)

    @staticmethod
    def verify_export(file: Location, *, digest: str | None = None) -> "blackboard.Verification":
        """Check an export with no board or server, and against a digest kept elsewhere if given."""
        from blackboard.operations.verification import verify_export

        return verify_export(file, digest=digest)

    @classmethod
    def _on(cls, writer: Writer, author: Author, *, create: bool, closed: bool) -> Self:
        try:
            schedule = CompactionSchedule()  # a bad setting is refused before a board is made
        except BaseException:
            writer.replica.close()
            raise
        add_plug_ins()
        writer.board_of = Board
        session = open_session(writer, author, create=create, closed=closed)
        schedule.start(session)
        return cls(session)

    @property
    def agent(self) -> str:
        """The name that this board writes under."""
        return self._session.author.agent

    @property
    def run(self) -> str | None:
        """The run that its writes belong to."""
        return self._session.author.run

    @property
    def location(self) -> str:
        """The log's folder, its URL without credentials, or the server's address."""
        return self._session.writer.replica.log.location

    @python_only
    @verb
    def at(self, when: Moment) -> "Board":
        """Give a read-only board as it was at a position or a time.

        A position inside a commit of several events gives the whole of that commit.

        Args:
            when: A position, an aware datetime, ISO 8601 text, or text such as "2h ago".
        """
        if self._session.remote:
            return Board(plain(self._session).at(when))
        from blackboard.kernel.write.moments import as_of

        return Board(as_of(self._session, plain(when)))

    @python_only
    @verb
    def close(self) -> None:
        """Let go of the log. Closing a view of the past leaves its board open."""
        replica = self._session.writer.replica
        if self._session.owns and not replica.closed:
            if "blackboard.kernel.write.pool" in sys.modules:  # or else nothing has waited
                from blackboard.kernel.write.waits import wind_down

                wind_down(replica)
            replica.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close.aio()

    def __repr__(self) -> str:
        past = self._session.past
        return f"<Board {self.location} as {self.agent}{f' at {past.position}' if past else ''}>"


_add_verbs(VERBS)

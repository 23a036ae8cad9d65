"""How a board stands, and whether anything on it needs attention."""

from datetime import datetime

from pydantic import Field

from blackboard.kernel.index import scans
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.model.access import AccessSettings
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.times import from_micros
from blackboard.kernel.write.verbs import Verbs, verb
from blackboard.log.frames import FIRST_DIGEST

from .erasure import remaining

MOST_POSITIONS = 100


class Status(Frozen):
    """A board at a glance."""

    location: str = Field(description="Where its log is; for a thin client, its server")
    log: str = Field(description="embedded or jetstream")
    id: str = Field(description="Its id, which a copy shares")
    agent: str = Field(description="The name that you write under")
    position: int = Field(description="The last position")
    recorded_at: datetime | None = Field(description="When that was recorded")
    digest: str = Field(description="The running digest of everything through that position")
    closed: bool = Field(description="Whether only admitted keys may write")
    writable: bool = Field(description="False for the past, and for a copy that is unfinished")
    set_aside: int = Field(description="How many commits were not accepted, since the last trim")
    unreadable: list[int] = Field(description="Positions that this version cannot read")
    damaged: list[int] = Field(description="Positions whose content is gone without an erasure")
    remaining: str | None = Field(
        default=None, description="Where erased content still lies, in the log or on this host"
    )
    trimmed_through: int = Field(
        default=0, description="Through this position, finished work is only in cold storage"
    )
    cold_storage: str | None = Field(default=None, description="Where that is")


class StatusVerbs(Verbs):
    @verb
    def status(self) -> Status:
        """Say where the board is, how far it has come, and whether anything is wrong.

        Example:
            blackboard status
        """
        session = self._session
        view, replica = session.view(), session.replica
        last = view.commit_at(view.position) if view.position else None
        settings = view.occupant(AccessSettings, "")
        unreadable, damaged = scans.trouble(view, MOST_POSITIONS)
        floor = view.floor()
        [(aside,)] = view.query(
            "SELECT count(*) FROM set_aside WHERE position <= ? AND sequence > ?",
            [view.position, replica.progress.fence if floor else 0],
        )
        return Status(
            location=replica.log.location,
            log="jetstream" if replica.log.remote else "embedded",
            id=replica.progress.board,
            agent=session.author.agent,
            position=view.position,
            recorded_at=from_micros(last.time) if last else None,
            digest=(last.digest if last else FIRST_DIGEST).hex(),
            closed=bool(settings and settings.closed),
            writable=session.past is None and replica.progress.phase == "live",
            set_aside=aside,
            unreadable=unreadable,
            damaged=damaged,
            remaining=remaining(replica),
            trimmed_through=floor,
            cold_storage=_cold_storage(replica) if floor else None,
        )


def _cold_storage(replica: Replica) -> str:
    from blackboard.kernel.index.trimming import marker

    return marker.last_trim(replica.current()).cold

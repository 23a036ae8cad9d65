from blackboard import Event
from blackboard.projections import Column, Table, columns_of

_FIRST = ("position", "recorded_at", "agent", "type", "topic", "id", "cause", "depth", "data")

events = Table(
    "events",
    "One thing that happened, bookkeeping included.",
    [
        *columns_of(Event, first=_FIRST),
        Column("commit_position", "BIGINT", "The last position of the commit that holds it"),
    ],
    lambda source, after: source.event_rows(after),
    append_only=True,
)

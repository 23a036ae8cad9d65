-- An event that others reacted to, and how far the reactions spread.
-- root: The event that began it
-- topic: What that event is about
-- started_by: Who wrote that event
-- started_at: When it was recorded
-- last_at: When the latest reaction was recorded
-- reactions: How many events followed from it, bookkeeping included
-- depth: The length of its longest chain of reactions
-- agents: Who reacted, in order of name
-- stopped: Whether a breaker has opened on it
select
    origin.id as root,
    origin.topic,
    origin.agent as started_by,
    origin.recorded_at as started_at,
    spread.last_at,
    spread.reactions,
    spread.depth,
    spread.agents,
    origin.id in (select chain from breakers where chain is not null) as stopped
from (
    select
        root,
        max(recorded_at) as last_at,
        count(*) as reactions,
        max(depth) as depth,
        list_sort(list(distinct agent)) as agents
    from events
    where cause is not null
    group by root
) spread
join events origin on origin.id = spread.root

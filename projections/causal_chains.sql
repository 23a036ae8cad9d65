-- An event that has a cause or is one, with the way to it from the event that began its chain.
-- root: The event that began the chain
-- depth: How many reactions lie between the root and this event
-- id: This event
-- position: Its place in the log
-- agent: Who wrote it
-- type: What kind of thing happened
-- topic: What it is about
-- cause: The event that it was a reaction to
-- path: The events from the root to this one
-- agents: Who wrote each of those
with recursive
    reaction as materialized (
        select id, position, agent, type, topic, cause from events where cause is not null
    ),
    walk as (
        select
            id as root, 0::bigint as depth, id, position, agent, type, topic, cause,
            [id] as path, [agent] as agents
        from events
        where cause is null and id in (select cause from reaction)
        union all
        select
            walk.root, walk.depth + 1, r.id, r.position, r.agent, r.type, r.topic, r.cause,
            list_append(walk.path, r.id), list_append(walk.agents, r.agent)
        from walk
        join reaction r on r.cause = walk.id and r.position > walk.position
    )
from walk

-- What one agent has written on one topic.
-- agent: Who wrote
-- topic: What about
-- events: How many events, of any type
-- observations: How many of them are observations
-- decisions: How many of them are decisions
-- first_at: When the first was recorded
-- last_at: When the latest was recorded
select
    agent,
    topic,
    count(*) as events,
    count(*) filter (type = 'observation.recorded') as observations,
    count(*) filter (type = 'decision.made') as decisions,
    min(recorded_at) as first_at,
    max(recorded_at) as last_at
from events
where topic <> ''
group by agent, topic

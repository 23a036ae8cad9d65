-- A decision, with what it replaced and how long it stood.
-- topic: The question that it settles
-- number: Which decision on that topic it is, counted from 1
-- id: Its id
-- position: Its place in the log
-- agent: Who made it
-- choice: What was chosen
-- reason: Why
-- previous_choice: What the decision that it replaced had chosen
-- made_at: When it was made
-- replaced_at: When it was replaced; null while it is in force
-- stood_for: How long it was in force; null while it still is
select
    made.topic,
    row_number() over (partition by made.topic order by made.position) as number,
    made.id,
    made.position,
    made.agent,
    made.choice,
    made.reason,
    earlier.choice as previous_choice,
    made.recorded_at as made_at,
    later.recorded_at as replaced_at,
    later.recorded_at - made.recorded_at as stood_for
from decisions made
left join decisions earlier on earlier.id = made.supersedes
left join decisions later on later.id = made.superseded_by
where made.status in ('in_force', 'superseded')

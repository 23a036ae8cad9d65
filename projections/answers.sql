-- A value that observations give for a question. `beliefs` weighs these by trust and support.
-- about: The question
-- value: The answer
-- agents: How many agents give it
-- evidence: The current observations that give it, oldest first
-- holds_until: When the last of them expires; null if one never does
-- rivals: How many other answers the question has
select
    about,
    value,
    count(distinct agent) as agents,
    list(id order by position) as evidence,
    case when count(expires_at) = count(*) then max(expires_at) end as holds_until,
    count(*) over (partition by about) - 1 as rivals
from observations
where status = 'current' and about is not null and value::varchar != 'null'
group by about, value

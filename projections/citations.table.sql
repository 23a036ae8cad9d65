-- One record's reference to another.
-- position: The place in the log of the record that cites
-- id: The record that cites
-- agent: Who wrote it
-- relation: supports, contradicts, or because
-- cited: The record that it names
select position, id, agent, relation, unnest(try_cast(details -> relation as varchar[])) as cited
from events, (values ('supports'), ('contradicts'), ('because')) relations(relation)
where type in ('observation.recorded', 'decision.made')

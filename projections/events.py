from blackboard import Event
from blackboard.projections import Table

events = Table.of("events", Event)

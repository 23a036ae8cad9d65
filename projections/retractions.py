from blackboard import Retraction
from blackboard.projections import Table

retractions = Table.of("retractions", Retraction)

from blackboard import Result
from blackboard.projections import Table

results = Table.of("results", Result)

from blackboard import Failure, Trace
from blackboard.projections import Table

failures = Table.of("failures", Failure)
traces = Table.of("traces", Trace)

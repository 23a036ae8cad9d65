from blackboard import Failure, FailureTrace
from blackboard.projections import Table

failures = Table.of("failures", Failure)
traces = Table.of("traces", FailureTrace)

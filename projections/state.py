from blackboard import StateValue
from blackboard.projections import Table

state = Table.of(
    "state", StateValue, where="status = 'current'", description="A name and its present value."
)

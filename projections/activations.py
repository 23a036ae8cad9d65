from blackboard import Activation
from blackboard.projections import Table

activations = Table.of("activations", Activation)

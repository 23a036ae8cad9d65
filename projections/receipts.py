from blackboard import Receipt
from blackboard.projections import Table

receipts = Table.of("receipts", Receipt)

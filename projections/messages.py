from blackboard import Message
from blackboard.projections import Table

messages = Table.of("messages", Message)

from blackboard import GraphCheckpoint, GraphItem, GraphThread
from blackboard.projections import Table

graph_threads = Table.of("graph_threads", GraphThread, where="status = 'current'")
graph_checkpoints = Table.of("graph_checkpoints", GraphCheckpoint, where="status = 'current'")
graph_items = Table.of("graph_items", GraphItem, where="status = 'current'")

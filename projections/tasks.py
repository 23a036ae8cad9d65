from blackboard import Task
from blackboard.projections import Table

tasks = Table.of("tasks", Task)

from blackboard import TaskLink
from blackboard.projections import Table

task_links = Table.of("task_links", TaskLink)

from blackboard import Link
from blackboard.projections import Table

task_links = Table.of("task_links", Link)

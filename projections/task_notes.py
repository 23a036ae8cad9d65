from blackboard import TaskNote
from blackboard.projections import Table

task_notes = Table.of("task_notes", TaskNote)

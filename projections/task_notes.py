from blackboard import Note
from blackboard.projections import Table

task_notes = Table.of("task_notes", Note)

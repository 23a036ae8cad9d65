from blackboard import TaskStep
from blackboard.projections import Table

task_steps = Table.of("task_steps", TaskStep)

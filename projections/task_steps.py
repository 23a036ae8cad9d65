from blackboard import Step
from blackboard.projections import Table

task_steps = Table.of("task_steps", Step)

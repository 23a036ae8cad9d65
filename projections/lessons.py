from blackboard import Lesson
from blackboard.projections import Table

lessons = Table.of("lessons", Lesson)

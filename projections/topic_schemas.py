from blackboard import TopicSchema
from blackboard.projections import Table

topic_schemas = Table.of("topic_schemas", TopicSchema)

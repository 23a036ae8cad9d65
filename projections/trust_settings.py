from blackboard import TrustSetting
from blackboard.projections import Table

trust_settings = Table.of("trust_settings", TrustSetting)

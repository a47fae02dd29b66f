"""Rules written in Python: given as `rules=[...]`, or offered to presets by an installed package."""

from playground.steering.python_rules.functions import Rule, given_rules, name_rules
from playground.steering.python_rules.installed import plugin_schemas, plugins
from playground.steering.stage import NamedRule, RuleContext

__all__ = ["NamedRule", "Rule", "RuleContext", "given_rules", "name_rules", "plugin_schemas", "plugins"]

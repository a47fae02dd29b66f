"""Rules written in Python: given as `rules=[...]`, or offered to presets by an installed package."""

from playground.steering.python_rules.functions import NamedRule, Rule, RuleContext, given_rules, name_rules
from playground.steering.python_rules.installed import plugin_schemas, plugins

__all__ = ["NamedRule", "Rule", "RuleContext", "given_rules", "name_rules", "plugin_schemas", "plugins"]

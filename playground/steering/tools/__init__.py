"""Tool calls: the formats as data, the grammar for one, and reading calls back out of text."""

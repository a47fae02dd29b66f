"""Presets: the schema, and the files and links that hold one."""

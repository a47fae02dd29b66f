"""Tool calls. One `Syntax`, named or learned from a template, gives both the grammar and the reader."""

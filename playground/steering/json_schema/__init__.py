"""A JSON Schema is enforced by the grammar as far as that can be done, and checked in full on the finished value."""

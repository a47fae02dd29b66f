"""Checks a finished JSON value or call against its schema, and makes the field report."""

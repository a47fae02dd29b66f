"""Stops a run at one of its steps, so that other tokens and other settings can be tried there."""

"""Turns a preset into what one model needs to run it: the prompt's tokens, and each segment's compiled rules."""

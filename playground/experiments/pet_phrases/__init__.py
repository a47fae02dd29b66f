"""Finds the phrases that a model overuses (search.py), and measures what banning them does (trial.py)."""

"""Samples whole texts from the preset's distribution, given that they meet its hard bans and its constraint.

A mask or a rewind chooses one token at a time, which favours a text that starts well however badly it must end.
"""

"""The record of a run, and all that can be said or drawn from it without a model."""

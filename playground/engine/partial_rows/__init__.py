"""Inference servers report only their likeliest tokens."""

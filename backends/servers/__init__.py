"""Inference servers, asked for one token's log-probabilities at a time."""

"""Inference servers, asked for one token's log-probabilities at a time."""

from backends.servers.model import load_server

__all__ = ["load_server"]

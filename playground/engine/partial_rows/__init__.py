"""The seam for inference servers, which report only their likeliest tokens.

The rest of the engine sees ordinary distributions, and calls only these names. On a whole row they change nothing.
"""

from playground.engine.partial_rows.draw import Demands, in_sight
from playground.engine.partial_rows.estimate import is_partial, read_row, reported, seen
from playground.engine.partial_rows.limits import approximations, check_support, lists_top
from playground.engine.partial_rows.requests import row_with_top, settle, settle_step

__all__ = [
    "Demands",
    "approximations",
    "check_support",
    "in_sight",
    "is_partial",
    "lists_top",
    "read_row",
    "reported",
    "row_with_top",
    "seen",
    "settle",
    "settle_step",
]

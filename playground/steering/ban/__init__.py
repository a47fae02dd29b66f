"""Bans match text, not tokens, as it is written: phrases, regexes and repeated runs of words."""

from playground.steering.ban.bans import Bans, Scan
from playground.steering.ban.match import Match

__all__ = ["Bans", "Match", "Scan"]

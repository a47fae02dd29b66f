"""Bans match text, not tokens, as it is written: phrases, regexes and repeated runs of words."""

from playground.steering.ban.bans import NO_SCAN, Bans, BanState, Scan, masked_bans, rewound_tokens
from playground.steering.ban.exclusions import Exclusions
from playground.steering.ban.match import Match

__all__ = ["NO_SCAN", "BanState", "Bans", "Exclusions", "Match", "Scan", "masked_bans", "rewound_tokens"]

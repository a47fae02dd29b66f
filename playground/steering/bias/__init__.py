"""Biases: numbers added to the tokens that start or continue a phrase."""

from playground.steering.bias.matching import Biases, biases, trial_bias
from playground.steering.bias.spelling import check_ids, first_tokens, spell

__all__ = ["Biases", "biases", "check_ids", "first_tokens", "spell", "trial_bias"]

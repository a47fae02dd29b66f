"""Biases: numbers added to the tokens that start or continue a phrase."""

from playground.steering.bias.conditions import weigh_evidence
from playground.steering.bias.matching import biases, trial_bias
from playground.steering.bias.outlook import Outlook
from playground.steering.bias.spelling import check_ids, first_tokens, sequence_shape, spell

__all__ = ["Outlook", "biases", "check_ids", "first_tokens", "sequence_shape", "spell", "trial_bias", "weigh_evidence"]

"""Biases: numbers added to the tokens that start or continue a phrase."""

from playground.steering.bias.conditions import weigh_evidence
from playground.steering.bias.matching import BiasState, biases
from playground.steering.bias.spelling import check_ids, first_tokens, sequence_shape, spell

__all__ = ["BiasState", "biases", "check_ids", "first_tokens", "sequence_shape", "spell", "weigh_evidence"]

"""Logits over the vocabulary, with the figures that stages and the trace keep asking for.

Most stages touch few tokens. They give a view of the distribution before them, which answers from that one's sums and
best tokens, so a step makes only a few passes over the vocabulary however many stages it has. The views use plain
lists: just after a forward pass has emptied the CPU's caches, a NumPy call costs as much as a loop over fifty tokens.
"""

from playground.steering.distribution.arithmetic import as_float32, log_sum_exp
from playground.steering.distribution.base import Distribution, Ids
from playground.steering.distribution.leaders import FEW

__all__ = ["FEW", "Distribution", "Ids", "as_float32", "log_sum_exp"]

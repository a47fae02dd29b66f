"""Model runtimes behind one protocol. Importing this package loads none of them."""

from backends import testing as testing
from backends.errors import PlaygroundError
from backends.loading import load_model
from backends.on_disk import list_models
from backends.protocol import Backend, Capabilities, LoadOptions, Logits, PartialRow, Plan, Query, Reply, Row, Tokens
from backends.vocabulary import Vocabulary

__all__ = [
    "Backend",
    "Capabilities",
    "LoadOptions",
    "Logits",
    "PartialRow",
    "Plan",
    "PlaygroundError",
    "Query",
    "Reply",
    "Row",
    "Tokens",
    "Vocabulary",
    "list_models",
    "load_model",
]

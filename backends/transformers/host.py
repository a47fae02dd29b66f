"""A transformers tokenizer, and perhaps its model, as the host of a logits processor. The tokenizer needs no torch."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

from transformers import GenerationConfig

from backends.errors import PlaygroundError
from backends.hosts import Host
from backends.protocol import Backend, LoadOptions
from backends.transformers.tokenizer import read_vocabulary
from backends.vocabulary import Vocabulary

# Reading one takes a second, and the rules that were compiled for it are kept with it.
_VOCABULARIES: WeakKeyDictionary[Any, tuple[object, Vocabulary]] = WeakKeyDictionary()


def transformers_host(tokenizer: Any, model: Any) -> Host:
    if model is None:
        ends: list[int] = []
        with suppress(OSError, ValueError):  # a chat model often ends its turn with a token that only this file names
            ends = _ends(GenerationConfig.from_pretrained(tokenizer.name_or_path, local_files_only=True))
        return tokenizer_host(tokenizer, ends)
    if not hasattr(model, "generation_config"):
        raise PlaygroundError(f"model: expected the transformers model that will write, not a {type(model).__name__}.")

    def open_model(vocabulary: Vocabulary) -> Backend:
        from backends.transformers.borrowed import BorrowedModel

        return BorrowedModel(model, tokenizer, LoadOptions(), vocabulary)

    return tokenizer_host(tokenizer, _ends(model.generation_config), open_model)


def tokenizer_host(
    tokenizer: Any, ends: Iterable[int], open_model: Callable[[Vocabulary], Backend] | None = None
) -> Host:
    """`ends` are the model's end tokens beside the tokenizer's own."""
    settings = SimpleNamespace(eos_token_id=list(ends))
    state = settings, len(tokenizer), tokenizer.eos_token_id, tokenizer.chat_template
    if _VOCABULARIES.get(tokenizer, [None])[0] != state:
        _VOCABULARIES[tokenizer] = state, read_vocabulary(tokenizer, None, settings, None)
    vocabulary = _VOCABULARIES[tokenizer][1]
    return Host(
        tokenizer.name_or_path,
        vocabulary,
        lambda: {tokenizer.pad_token_id, tokenizer.eos_token_id} - {None},
        (lambda: open_model(vocabulary)) if open_model else None,
    )


def _ends(settings: Any) -> list[int]:
    ends = settings.eos_token_id
    return [] if ends is None else [ends] if isinstance(ends, int) else list(ends)

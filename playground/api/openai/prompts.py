"""A completion's `prompt`: one or several, each a text or a list of token ids."""

from collections.abc import Sequence
from typing import Any

from backends import Backend, Tokens, Vocabulary
from playground.engine.compiling.lengths import check_fits, check_length, longest_text
from playground.errors import ContextLengthError, PresetError
from playground.preset.schema import Preset
from playground.steering.bias.spelling import check_ids

Prompt = str | Tokens


def read_prompts(given: object) -> list[Prompt]:
    """Any of OpenAI's four forms."""
    listed: list[Any] = given if isinstance(given, list) and not _is_ids(given) else [given]
    if not listed or not all(isinstance(each, str) or _is_ids(each) for each in listed):
        raise PresetError("prompt", "give a string, a list of token ids, or a list of several such prompts.")
    return [each if isinstance(each, str) else tuple(each) for each in listed]


def after_memory(rest: str, prompts: Sequence[Prompt]) -> list[Prompt]:
    """The prompts of a request with a `memory`, each after the `rest` of it that the preset's memory does not hold."""
    texts = [prompt for prompt in prompts if isinstance(prompt, str)]
    if len(texts) < len(prompts):
        raise PresetError("memory", "it cannot go before token ids. Send the prompt as text.")
    return [rest + text for text in texts]


def count_tokens(prompts: Sequence[Prompt], model: Backend, preset: Preset) -> int:
    """Raises for a prompt that the model cannot read, so that a list is refused before any of it is run."""
    total = 0
    for index, prompt in enumerate(prompts):
        field = f"prompt[{index}]" if len(prompts) > 1 else "prompt"
        check_fits(field, [prompt] if isinstance(prompt, str) else [], model, preset)
        tokens = model.vocabulary.encode_prompt(prompt) if isinstance(prompt, str) else prompt
        check_length(field, len(tokens), model, preset)
        if preset.max_tokens:
            check_room(field, longest_text(model, preset) - len(tokens))
        check_ids(field, tokens, model.vocabulary)
        total += len(tokens)
    return total


def check_room(field: str, room: int) -> None:
    """Raises if no token can follow the prompt. A client would take an empty reply for the model's own."""
    if room <= 0:
        raise ContextLengthError(field, "it fills the model's context, and leaves no room for a reply. Shorten it.")


def prompt_keys(prompt: Prompt, vocabulary: Vocabulary) -> dict[str, Any]:
    """The keys of a preset that give the model this prompt. Nothing is added to token ids, and none is healed."""
    if isinstance(prompt, str):
        return {"prompt": prompt}
    # A first token that the model would be given anyway stays out of the text, where negative prompts would move it.
    add_bos = prompt[0] == vocabulary.bos_id and vocabulary.adds_bos
    ids = list(prompt[add_bos:])
    text = vocabulary.decode(ids).decode(errors="replace")
    return {"prompt": text, "exact_ids": ids, "add_bos": add_bos, "memory": "", "token_healing": False}


def _is_ids(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(type(each) is int and each >= 0 for each in value)

"""Finds the `exact_ids` of a text in which some parts were typed and others were written by the model."""

from collections.abc import Iterator, Sequence

from backends import Tokens, Vocabulary
from playground.chat.control_tokens import control_tokens, part
from playground.engine.compiling.prompt import Prompter
from playground.preset.run_limits import check_runnable
from playground.preset.schema import Preset
from playground.steering.context import decode

Piece = tuple[str, int | None]  # some text, and the token that wrote it


def exact_ids(pieces: Sequence[Piece], vocabulary: Vocabulary, preset: Preset | None = None) -> list[int]:
    """The text's tokens from the first one that the model wrote, with the typed text between them tokenized.

    A token that does not spell its place in the text counts as typed: it is another model's, or has been edited.
    Typed text is read as it is in the `preset`, whose prompt and prefill end with the pieces.
    """
    whole, control = "".join(text for text, _ in pieces), control_tokens(vocabulary)
    data, marked = whole.encode(), _with_marks(whole, preset, vocabulary) if preset else whole
    backwards: list[Sequence[int]] = []
    done = len(data)  # the bytes from here on have their tokens
    for tokens, spelled, end in reversed(list(_whole_characters(pieces, vocabulary))):
        if spelled and end <= done and data.endswith(spelled, 0, end):  # after healing, it begins in the piece before
            if typed := data[end:done].decode():
                if marked != whole:
                    typed = part(marked, len(data[:end].decode()), len(data[:done].decode()))
                backwards.append(control.encode(typed))
            backwards.append(tokens)
            done = end - len(spelled)
    ids = [token for tokens in reversed(backwards) for token in tokens]
    return ids if vocabulary.decode(ids) == data[done:] else []  # some tokenizers rewrite text


def _with_marks(ending: str, preset: Preset, vocabulary: Vocabulary) -> str:
    if not any(control_tokens(vocabulary).names_in(ending)):
        return ending
    check_runnable(preset)
    prompter = Prompter(preset, vocabulary)
    text = prompter.text + preset.prefill
    return part(prompter.marked + prompter.prefill, len(text) - len(ending)) if text.endswith(ending) else ending


def _whole_characters(pieces: Sequence[Piece], vocabulary: Vocabulary) -> Iterator[tuple[Tokens, bytes, int]]:
    """The shortest runs of tokens that are whole characters: each, its bytes, and the byte at which its text ends."""
    tokens: Tokens = ()
    spelled, end, size = b"", 0, len(vocabulary)
    for text, token in pieces:
        end += len(text.encode())
        if token is not None and 0 <= token < size:
            tokens, spelled = (*tokens, token), spelled + vocabulary.pieces[token]
            characters, unfinished = (spelled.decode(), b"") if spelled.isascii() else decode(spelled)
            if unfinished:
                continue
            if characters.encode() == spelled:
                yield tokens, spelled, end
        tokens, spelled = (), b""

"""Reads a Vocabulary out of a transformers tokenizer."""

import json
import re
from collections.abc import Callable
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoConfig, AutoTokenizer, GenerationConfig
from transformers.convert_slow_tokenizer import bytes_to_unicode

from backends.chat_template import ChatTemplate
from backends.errors import PlaygroundError
from backends.transformers.files import optional_json
from backends.vocabulary import Vocabulary

# A byte-level tokenizer names its tokens with one visible character for each byte.
_BYTE_OF = {character: byte for byte, character in bytes_to_unicode().items()}  # type: ignore[no-untyped-call]


def load_vocabulary(name: str, chat_template: str | None) -> Vocabulary:
    """Of a model whose weights are elsewhere."""
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    try:
        settings: Any = GenerationConfig.from_pretrained(name)
    except OSError:
        settings = AutoConfig.from_pretrained(name, trust_remote_code=False).get_text_config()
    return read_vocabulary(tokenizer, None, settings, chat_template or processor_template(tokenizer))


def processor_template(tokenizer: Any) -> str | None:
    """A multimodal checkpoint whose tokenizer has no chat template may keep one in a file for its processor."""
    if tokenizer.chat_template:
        return None
    return optional_json(tokenizer.name_or_path, "chat_template.json").get("chat_template")


def read_vocabulary(tokenizer: Any, logit_count: int | None, settings: Any, chat_template: str | None) -> Vocabulary:
    """`settings` is the model's generation config, with its own lists of end tokens and of tokens to suppress."""
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise PlaygroundError("model: it has no usable tokenizer.json. Add the tokenizer's files, or use a GGUF file.")
    definition = tokenizer.backend_tokenizer.to_str()
    cutters = {special: Tokenizer.from_str(definition) for special in (False, True)}
    for special, cutter in cutters.items():
        cutter.no_truncation()
        cutter.no_padding()
        cutter.encode_special_tokens = not special

    added = cutters[True].get_added_tokens_decoder()
    names = {token: name for name, token in cutters[True].get_vocab().items()}
    size = min(max(names) + 1, logit_count or max(names) + 1)
    to_bytes = _piece_reader(json.loads(definition)["decoder"])
    pieces = [added[n].content.encode() if n in added else to_bytes(names.get(n, "")) for n in range(size)]

    configured = settings.eos_token_id
    ends = [tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])]
    end_ids = tuple(dict.fromkeys(token for token in ends if token is not None and token < size))
    special_ids = {token for token, entry in added.items() if entry.special} | set(tokenizer.all_special_ids)

    source = chat_template or tokenizer.chat_template
    named = source if isinstance(source, dict) else {"default": source}
    source, tool_source = named.get("default"), named.get("tool_use") or ""
    texts = {key: text for key, text in tokenizer.special_tokens_map.items() if isinstance(text, str)}
    suppressed = getattr(settings, "suppress_tokens", None) or ()
    adds_bos = tokenizer("a")["input_ids"][:1] == [tokenizer.bos_token_id]
    return Vocabulary(
        pieces=pieces,
        tokenize=lambda text, special: cutters[special].encode(text, add_special_tokens=False).ids,
        end_ids=end_ids,
        special_ids=frozenset(token for token in special_ids if token < size),
        bos_id=tokenizer.bos_token_id,
        adds_bos=adds_bos,
        chat_template=ChatTemplate(source, texts, tool_source) if source else None,
        suppressed_ids=tuple(sorted({token for token in suppressed if 0 <= token < size})),
    )


def _piece_reader(decoder: dict[str, Any] | None) -> Callable[[str], bytes]:
    steps = (decoder or {}).get("decoders", [decoder] if decoder else [])
    kinds = {step["type"] for step in steps}
    if "ByteLevel" in kinds:
        return lambda name: b"".join(bytes([_BYTE_OF[c]]) if c in _BYTE_OF else c.encode() for c in name)
    if kinds & {"Metaspace", "Replace", "ByteFallback"}:
        return _sentencepiece_bytes
    raise PlaygroundError(
        "model: its tokenizer is neither byte-level nor SentencePiece, so its tokens have no exact text. "
        "Choose another model."
    )


def _sentencepiece_bytes(name: str) -> bytes:
    if re.fullmatch("<0x[0-9A-F]{2}>", name):
        return bytes.fromhex(name[3:5])
    return name.replace("▁", " ").encode()

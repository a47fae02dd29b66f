"""What makes a GGUF file write worse than the model that it came from: mended if we can, and otherwise reported."""

from collections.abc import Iterable

from backends.on_disk.gguf_header import GgufHeader

_PRE_TOKENIZER = "tokenizer.ggml.pre"
_LLAMA_3_TOKENS = {128006: b"<|start_header_id|>", 128009: b"<|eot_id|>"}
_NEWER_FILE = "Download a newer GGUF file of the model."


def repairs(header: GgufHeader) -> dict[str, str]:
    """Values to use in place of the header's.

    Early Llama 3 files name no pre-tokenizer, which costs them their BOS token and cuts their text wrongly. Ollama
    mends that too. It also makes <|eot_id|> the EOS token, which is needless here, as every end token ends a text.
    """
    tokens = header.keys.get("tokenizer.ggml.tokens")
    is_llama_3 = (
        header.architecture == "llama"
        and isinstance(tokens, list)
        and all(tokens[at : at + 1] == [text] for at, text in _LLAMA_3_TOKENS.items())
    )
    unnamed = header.keys.get(_PRE_TOKENIZER, "") in ("", "default")
    return {_PRE_TOKENIZER: "llama-bpe"} if is_llama_3 and unnamed else {}


def quality_warnings(logged: Iterable[str], header: GgufHeader, context_size: int) -> list[str]:
    """From llama.cpp's warnings. Most of those are about speed, or about something that it has put right by itself."""
    window, warnings = header.number("attention.sliding_window"), []
    for line in logged:
        if line.startswith("missing pre-tokenizer type"):
            warnings.append(
                "model: this file does not say how to split text into words, so prompts may get other tokens than "
                f"the model was trained on, and it may write worse. {_NEWER_FILE}"
            )
        elif line.startswith("bad special token"):
            warnings.append(f"model: llama.cpp reports a {line}. Texts may start or end wrongly. {_NEWER_FILE}")
        elif line.startswith("Phi SWA is currently disabled") and window < context_size:
            warnings.append(
                f"model: llama.cpp ignores this model's sliding window, so it may write worse past {window:,} tokens. "
                "For longer texts, use the model's transformers checkpoint."
            )
        elif "may be degraded" in line:
            warnings.append(f"model: llama.cpp warns: {line}")
    return list(dict.fromkeys(warnings))

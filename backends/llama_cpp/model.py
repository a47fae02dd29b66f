"""Loads a GGUF file and reads its vocabulary."""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
from collections import deque
from pathlib import Path
from typing import Any

import llama_cpp
from huggingface_hub import hf_hub_download

from backends.cached import CachedBackend
from backends.chat_template import ChatTemplate
from backends.errors import PlaygroundError
from backends.hub import load_failure
from backends.llama_cpp.context import Context
from backends.protocol import LoadOptions
from backends.vocabulary import Vocabulary

TOLERANCE = 0.5  # quantised activations make results depend on the batch
_OWN_OPTIONS = ("device", "gpu_layers", "context_size", "threads", "chat_template")
_HASHED = 1 << 30  # bytes; hashing all of a large model would take longer than loading it
_READ = 1 << 30  # bytes; a smaller file is read, not mapped, which takes a moment and makes a CPU's steps faster
_LOG_ERROR = 4
_errors: deque[str] = deque(maxlen=3)


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, data: object) -> None:
    """llama.cpp gives the cause of a failure only in its log, which is otherwise hundreds of lines of chatter."""
    if level == _LOG_ERROR:
        _errors.append(text.decode(errors="replace").strip())


def load_gguf(name: str, options: LoadOptions) -> CachedBackend:
    """Load a GGUF file by its path or as `owner/repo:file.gguf`. Raises `PlaygroundError` if it cannot be used."""
    path = _find(name)
    llama_cpp.llama_log_set(_log, ctypes.c_void_p(0))
    llama_cpp.llama_backend_init()
    layers, warnings = _gpu_layers(options)
    settings = llama_cpp.llama_model_default_params()
    settings.n_gpu_layers = layers
    if not layers and path.stat().st_size <= _READ:
        settings.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
    _errors.clear()
    model = llama_cpp.llama_model_load_from_file(os.fsencode(path), settings)
    if not model:
        cause = _errors[0].partition(": ")[2] if _errors else "llama.cpp gave no cause"
        raise PlaygroundError(
            f"model: cannot load {name}: {cause}. If it is truncated, download it again; "
            "if its architecture is new, update llama-cpp-python."
        )

    context = Context(model, options.threads or _usable_cores())  # frees the model from here on
    try:
        architecture = _metadata(model, "general.architecture")
        if llama_cpp.llama_model_has_encoder(model) or _metadata(model, f"{architecture}.attention.causal") == "false":
            raise PlaygroundError(f"model: {name} ({architecture}) is an encoder. Choose a causal language model.")
        context.reserve(1)
        vocabulary = _read_vocabulary(model, context, options.chat_template)
    except PlaygroundError:
        context.close()
        raise
    trained = llama_cpp.llama_model_n_ctx_train(model)
    if (options.context_size or 0) > trained:
        warnings.append(f"context_size: the model was trained on {trained} tokens, and may write badly past them.")
    warnings += options.unused(_OWN_OPTIONS, "this is a GGUF file, whose number format is its own")
    description = ctypes.create_string_buffer(256)
    llama_cpp.llama_model_desc(model, description, len(description))
    return CachedBackend(
        name=name,
        vocabulary=vocabulary,
        context_size=options.context_size or trained,
        tolerance=TOLERANCE,
        environment={
            "backend": "llama.cpp",
            "sha256" if path.stat().st_size <= _HASHED else "sha256_first_gib": _hash(path),
            "device": f"gpu, {'all' if layers < 0 else layers} layers" if layers else "cpu",
            "dtype": description.value.decode().split(" ", 2)[-1],
            "llama-cpp-python": llama_cpp.__version__,
        },
        cache=context,
        warnings=warnings,
    )


def _find(name: str) -> Path:
    path = Path(name)
    if not path.exists() and (hub := re.fullmatch(r"([\w.-]+/[\w.-]+):(.+)", name)):
        try:
            path = Path(hf_hub_download(hub[1], hub[2]))
        except Exception as error:
            raise load_failure(name, error) from error
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise PlaygroundError(
            f"model: cannot read {name}: {error.strerror}. Check the path, or write owner/repo:file.gguf."
        ) from error
    if magic != b"GGUF":
        raise PlaygroundError(
            f"model: {name} is not a GGUF file. Download it again or, for a transformers model, name its folder."
        )
    return path


def _gpu_layers(options: LoadOptions) -> tuple[int, list[str]]:
    """How many layers go to the GPU (-1 for all), and a warning if some were asked for in vain."""
    if options.device not in (None, "cpu", "cuda", "mps", "gpu"):
        raise PlaygroundError(f"device: {options.device!r} is unknown to llama.cpp. Use cpu, cuda, mps or gpu.")
    if options.device != "cpu" and llama_cpp.llama_supports_gpu_offload():
        return -1 if options.gpu_layers is None else options.gpu_layers, []
    remedy = "reinstall llama-cpp-python with CMAKE_ARGS=-DGGML_CUDA=on (or your GPU's switch)"
    if options.device not in (None, "cpu"):
        raise PlaygroundError(f"device: this llama.cpp finds no GPU for {options.device}. Use cpu, or {remedy}.")
    if options.gpu_layers:
        return 0, [f"gpu_layers: no GPU is in use, so the model runs on the CPU. To use one, {remedy}."]
    return 0, []


def _usable_cores() -> int:
    """Past four, assume two threads a core: llama.cpp slows down badly when its threads share one."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)  # as torch does
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(threads, max(4, threads // 2))


def _hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while file.tell() < _HASHED and (block := file.read(1 << 24)):
            digest.update(block)
    return digest.hexdigest()


def _metadata(model: Any, key: str) -> str:
    value = ctypes.create_string_buffer(256)
    llama_cpp.llama_model_meta_val_str(model, key.encode(), value, len(value))
    return value.value.decode(errors="replace")


def _read_vocabulary(model: Any, context: Context, chat_template: str | None) -> Vocabulary:
    table: Any = llama_cpp.llama_model_get_vocab(model)
    ids = range(llama_cpp.llama_vocab_n_tokens(table))
    kinds = [llama_cpp.llama_vocab_get_attr(table, token) for token in ids]
    buffer = ctypes.create_string_buffer(256)

    def piece(token: int) -> bytes:
        nonlocal buffer
        while (size := llama_cpp.llama_token_to_piece(table, token, buffer, len(buffer), 0, True)) < 0:
            buffer = ctypes.create_string_buffer(-size)
        return buffer[:size]  # type: ignore[return-value]

    def tokenize(text: str, special: bool) -> list[int]:
        context.check_open()  # the table is freed with the model
        data = text.encode()
        tokens = (llama_cpp.llama_token * (3 * len(data) + 8))()
        count = llama_cpp.llama_tokenize(table, data, len(data), tokens, len(tokens), False, special)
        return list(tokens[:count])

    pieces = [b"" if kinds[token] & llama_cpp.LLAMA_TOKEN_ATTR_UNUSED else piece(token) for token in ids]
    bos, eos = llama_cpp.llama_vocab_bos(table), llama_cpp.llama_vocab_eos(table)
    ends = sorted((token for token in ids if llama_cpp.llama_vocab_is_eog(table, token)), key=lambda end: end != eos)
    marks = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
    source = chat_template or (llama_cpp.llama_model_chat_template(model, None) or b"").decode()
    named = {"bos_token": bos, "eos_token": eos}
    texts = {key: pieces[token].decode(errors="replace") for key, token in named.items() if token >= 0}
    adds_bos = bool(llama_cpp.llama_vocab_get_add_bos(table))
    count = ctypes.c_int32()
    suppressed: Any = llama_cpp.llama_vocab_get_suppress_tokens(table, ctypes.pointer(count))
    return Vocabulary(
        pieces=pieces,
        tokenize=tokenize,
        end_ids=tuple(ends),
        special_ids=frozenset(token for token in ids if kinds[token] & marks),
        bos_id=bos if bos >= 0 else None,
        adds_bos=adds_bos,
        chat_adds_bos=adds_bos,  # converters often cut BOS out of the template, as llama.cpp adds it
        chat_template=ChatTemplate(source, texts) if source else None,
        suppressed_ids=tuple(sorted({suppressed[at] for at in range(count.value)})),
    )

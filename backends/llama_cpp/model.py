"""Loads a GGUF model."""

from __future__ import annotations

import ctypes
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp

from backends.cached import CachedBackend
from backends.errors import PlaygroundError
from backends.llama_cpp.context import Context
from backends.llama_cpp.files import find_files
from backends.llama_cpp.ggml import read_header
from backends.llama_cpp.placement import ALL, Placement
from backends.llama_cpp.pools import Pools
from backends.llama_cpp.tokenizer import read_vocabulary
from backends.llama_cpp.weights import NoMemoryError, Weights, start_llama_cpp
from backends.long_rope import LongRopeBackend
from backends.protocol import Backend, LoadOptions
from backends.saved_prompts import budget_of

TOLERANCE = 0.5  # quantised activations make results depend on the batch
_OWN_OPTIONS = ("prompt_cache_mb", "device", "gpu_layers", "context_size", "threads", "chat_template")
_HASHED = 1 << 30  # bytes; hashing all of a large model would take longer than loading it
_TRIAL_CACHE = 4096  # tokens; layers that leave a GPU no room for this many do not count as fitting


def load_gguf(name: str, options: LoadOptions) -> Backend:
    """Load a GGUF model by its path, or as `owner/repo:file.gguf` or `owner/repo:Q4_K_M`.

    A split model goes by any of its parts. Raises `PlaygroundError` if it cannot be used.
    """
    parts = find_files(name)
    start_llama_cpp()
    header = read_header(parts)
    if header.texts.get("general.type") == "adapter":
        raise PlaygroundError(
            f"model: {name} is a LoRA adapter, not a model. Merge it into its model with llama-export-lora, "
            "or give both to llama-server."
        )
    trained = header.number("context_length")
    context_size = options.context_size or trained
    placement, pools = Placement(header, options), Pools.of(header, context_size)
    threads = options.threads or _usable_cores()
    for layers in placement.attempts():
        try:
            weights, context = _open(name, parts, layers, pools, threads, min(context_size, _TRIAL_CACHE))
            break
        except NoMemoryError:
            if not layers or options.gpu_layers is not None:
                raise

    warnings = placement.warnings(layers)
    if context_size > trained:
        warnings.append(f"context_size: the model was trained on {trained} tokens, and may write badly past them.")
    warnings += options.unused(_OWN_OPTIONS, "this is a GGUF file, whose number format is its own")
    description = ctypes.create_string_buffer(256)
    llama_cpp.llama_model_desc(weights.model, description, len(description))
    backend = CachedBackend(
        name=name,
        vocabulary=read_vocabulary(weights, options.chat_template),
        context_size=context_size,
        tolerance=TOLERANCE,
        environment={
            "backend": "llama.cpp",
            "sha256" if sum(part.stat().st_size for part in parts) <= _HASHED else "sha256_first_gib": _hash(parts),
            "device": f"gpu, {'all' if layers == ALL else layers} layers" if layers else "cpu",
            "dtype": description.value.decode().split(" ", 2)[-1],
            "llama-cpp-python": llama_cpp.__version__,
        },
        cache=context,
        warnings=warnings,
        recurrent=context.recurrent,
        frees_cpu=layers == ALL,
        prompt_budget=budget_of(options),
    )
    if pools.long is None:
        return backend
    return LongRopeBackend(backend, Context(weights, threads, pools.long), pools.original_context)


def _open(
    name: str, parts: Sequence[Path], layers: int, pools: Pools, threads: int, trial: int
) -> tuple[Weights, Context]:
    weights = Weights(name, parts, layers, pools.overrides)
    try:
        architecture = _metadata(weights.model, "general.architecture")
        causal = _metadata(weights.model, f"{architecture}.attention.causal") != "false"
        if llama_cpp.llama_model_has_encoder(weights.model) or not causal:
            raise PlaygroundError(f"model: {name} ({architecture}) is an encoder. Choose a causal language model.")
        context = Context(weights, threads, pools.usual)
        context.reserve(trial if layers else 1)
    except PlaygroundError:
        weights.close()
        raise
    return weights, context


def _usable_cores() -> int:
    """Past four, assume two threads a core: llama.cpp slows down badly when its threads share one."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)  # as torch does
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(threads, max(4, threads // 2))


def _hash(parts: Sequence[Path]) -> str:
    digest, left = hashlib.sha256(), _HASHED
    for part in parts:
        with part.open("rb") as file:
            while block := file.read(min(left, 1 << 24)):
                digest.update(block)
                left -= len(block)
    return digest.hexdigest()


def _metadata(model: Any, key: str) -> str:
    value = ctypes.create_string_buffer(256)
    llama_cpp.llama_model_meta_val_str(model, key.encode(), value, len(value))
    return value.value.decode(errors="replace")

"""Loads a GGUF model."""

import ctypes
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import llama_cpp

from backends.cached import CachedBackend
from backends.errors import NoMemoryError, PlaygroundError
from backends.llama_cpp import ggml
from backends.llama_cpp.context import LlamaContext, Pools
from backends.llama_cpp.files import find_files
from backends.llama_cpp.flaws import quality_warnings, repairs
from backends.llama_cpp.placement import ALL, Placement
from backends.llama_cpp.tokenizer import read_vocabulary
from backends.llama_cpp.weights import Weights, start_llama_cpp
from backends.long_rope import LongRopeBackend
from backends.on_disk.gguf_header import GgufHeader, read_header
from backends.on_disk.listing import UnusableError
from backends.protocol import Backend, LoadOptions
from backends.saved_prompts import budget_of
from backends.supervision import claim_memory

TOLERANCE = 0.5  # quantised activations make results depend on the batch
_OWN_OPTIONS = ("prompt_cache_mb", "device", "gpu_layers", "context_size", "threads", "chat_template")
_HASHED = 1 << 30  # bytes; hashing all of a large model would take longer than loading it
_TRIAL_CACHE = 4096  # tokens; layers that leave a GPU no room for this many do not count as fitting


def load_gguf(name: str, options: LoadOptions) -> Backend:
    """Load a GGUF model by its path, or as `owner/repo:file.gguf` or `owner/repo:Q4_K_M`.

    A split model goes by any of its parts. Raises `PlaygroundError` if it cannot be used.
    """
    parts = find_files(name)
    claim_memory()
    start_llama_cpp()
    try:
        header = read_header(*parts, whole=True)
    except UnusableError as error:
        raise PlaygroundError(f"model: cannot load {name}: {error}. If it is truncated, download it again.") from error
    if header.keys.get("general.type") == "adapter":
        raise PlaygroundError(
            f"model: {name} is a LoRA adapter, not a model. Merge it into its model with llama-export-lora, "
            "or give both to llama-server."
        )
    trained = header.number("context_length")
    context_size = options.context_size or trained
    placement, pools = Placement(header, options), Pools.of(header, context_size)
    threads = options.threads or usable_cores()
    with ggml.listening(ggml.WARNING) as logged:
        for layers in placement.attempts():
            try:
                weights, context = _open(name, parts, header, layers, pools, threads, min(context_size, _TRIAL_CACHE))
                break
            except NoMemoryError:
                if not layers or options.gpu_layers is not None:
                    raise

    warnings = placement.warnings(layers) + quality_warnings(logged, header, context_size)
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
    return LongRopeBackend(backend, LlamaContext(weights, threads, pools.long), pools.original_context)


def _open(
    name: str, parts: Sequence[Path], header: GgufHeader, layers: int, pools: Pools, threads: int, trial: int
) -> tuple[Weights, LlamaContext]:
    weights = Weights(name, parts, layers, {**pools.overrides, **repairs(header)})
    try:
        if llama_cpp.llama_model_has_encoder(weights.model) or header.own("attention.causal") is False:
            raise PlaygroundError(
                f"model: {name} ({header.architecture}) is an encoder. Choose a causal language model."
            )
        context = LlamaContext(weights, threads, pools.usual)
        context.allocate([max(pools.usual.fewest, trial if layers else 0)])
    except PlaygroundError:
        weights.close()
        raise
    return weights, context


def usable_cores() -> int:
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

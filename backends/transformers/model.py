"""Loads a transformers model on the best device."""

from typing import Any

import torch
import transformers

from backends.cached import Cache, CachedBackend
from backends.errors import PlaygroundError, load_failure
from backends.long_rope import LongRopeBackend
from backends.protocol import Backend, LoadOptions
from backends.saved_prompts import budget_of
from backends.supervision import claim_memory
from backends.transformers.checkpoint import Checkpoint
from backends.transformers.devices import choose_device, choose_dtype, placement, places, spill_warnings
from backends.transformers.files import cached_settings
from backends.transformers.forward import Forward, LongForward, original_context
from backends.transformers.linear import gains_from_onednn, lay_out_linear_layers, multiply_in_blocks
from backends.transformers.multimodal import check_continues_text, sample_logits
from backends.transformers.packed_cache import PackedCache, can_pack
from backends.transformers.quantisation import unpacking_warnings
from backends.transformers.separate_cache import SeparateCache
from backends.transformers.tokenizer import processor_template, read_vocabulary

TOLERANCES = {"float32": 0.001, "float16": 0.1, "bfloat16": 0.5}
_QUANTISED_TOLERANCE = 0.5  # kernels and quantised activations vary with the batch
_OWN_OPTIONS = (
    "device",
    "device_map",
    "dtype",
    "context_size",
    "threads",
    "chat_template",
    "onednn",
    "prompt_cache_mb",
)
UNSTATED_CONTEXT = 8192  # for models with no limit of their own, such as recurrent ones


def load_transformers(name: str, options: LoadOptions) -> Backend:
    """Load a Hugging Face name or a folder. Every failure is raised as a `PlaygroundError` with a remedy."""
    if options.dtype not in (None, *TOLERANCES):
        raise PlaygroundError(f"dtype: {options.dtype!r} is unknown. Use one of {', '.join(TOLERANCES)}.")
    device, warnings = choose_device(options.device)
    try:
        return _load(Checkpoint(name), options, device, warnings)
    except PlaygroundError:
        raise
    except Exception as error:
        raise load_failure(name, error) from error


def _load(checkpoint: Checkpoint, options: LoadOptions, device: torch.device, warnings: list[str]) -> Backend:
    size = context_size(checkpoint.config, options.context_size)
    tokenizer = checkpoint.load_tokenizer()
    checkpoint.download()
    claim_memory()
    # A CPU goes by the config's own key alone, so that a seeded run there keeps its text from release to release.
    stored = checkpoint.config.dtype if device.type == "cpu" else checkpoint.published_dtype()
    model = checkpoint.load_model(options.dtype or choose_dtype(device, stored), placement(device, options))
    dtype = str(model.config.dtype).removeprefix("torch.")  # a quantisation may have insisted on its own
    if options.threads:
        torch.set_num_threads(options.threads)

    sample = None if checkpoint.is_known_causal else sample_logits(checkpoint.name, model, model)
    template = options.chat_template or processor_template(tokenizer)
    vocabulary = read_vocabulary(tokenizer, logit_count(model), model.generation_config, template)
    wanted = gains_from_onednn() if options.onednn is None else options.onednn
    onednn = wanted and not checkpoint.quantisation and lay_out_linear_layers(model)
    if not onednn and not checkpoint.quantisation:
        multiply_in_blocks(model)
    warnings += options.unused(_OWN_OPTIONS, "this is a transformers model, which device and device_map place")
    warnings += spill_warnings(model, device) + unpacking_warnings(checkpoint.quantisation, device)
    if (stored, dtype, options.dtype) == (torch.bfloat16, "float16", None):
        warnings.append("dtype: the model was published in bfloat16, which is not available here. It runs in float16.")
    if options.onednn and not onednn:
        warnings.append("onednn: not used, as it needs float32 on an x86 CPU, and a build of torch that has oneDNN.")

    cache = best_cache(Forward(model, len(vocabulary)))
    backend = CachedBackend(
        name=checkpoint.name,
        vocabulary=vocabulary,
        context_size=size,
        tolerance=tolerance(dtype, quantised=bool(checkpoint.quantisation)),
        environment=environment(model, dtype, _origin(checkpoint), onednn=onednn),
        cache=cache,
        warnings=warnings,
        recurrent=isinstance(cache, SeparateCache) and cache.recurrent,
        frees_cpu=all(place.startswith("cuda") for place in places(model)),
        prompt_budget=budget_of(options),
    )
    if sample is not None:
        check_continues_text(backend, sample)
    if (limit := original_context(model)) is None or size <= limit:
        return backend
    return LongRopeBackend(backend, best_cache(LongForward(model, len(vocabulary), limit)), limit)


def logit_count(model: Any) -> int:
    head = model.get_output_embeddings()
    return int(getattr(head, "out_features", None) or head.weight.shape[0])  # quantised weights are packed


def tolerance(dtype: str, *, quantised: bool) -> float:
    return _QUANTISED_TOLERANCE if quantised else TOLERANCES.get(dtype, TOLERANCES["float32"])


def environment(model: Any, dtype: str, origin: dict[str, str], *, onednn: bool = False) -> dict[str, str]:
    return {
        "backend": "transformers",
        **origin,
        "device": ", ".join(places(model)),
        "dtype": dtype,
        "onednn": "on" if onednn else "off",
        "transformers": transformers.__version__,
        "torch": str(torch.__version__),
    }


def best_cache(forward: Forward) -> Cache:
    return PackedCache(forward) if can_pack(forward.model) else SeparateCache(forward)


def context_size(config: Any, asked: int | None) -> int:
    """Dynamic RoPE is why more is refused even where it would run: past its limit, every length has other positions."""
    trained: int | None = getattr(config.get_text_config(), "max_position_embeddings", None)
    if asked and trained and asked > trained:
        raise PlaygroundError(f"context_size: {asked} is more than this model's {trained} tokens. Lower it.")
    return asked or trained or UNSTATED_CONTEXT


def _origin(checkpoint: Checkpoint) -> dict[str, str]:
    """What tells these weights from others of the same name."""
    origin = {"revision": _revision(checkpoint.name)}
    if checkpoint.is_adapter:
        origin |= {"base_model": checkpoint.base, "base_revision": _revision(checkpoint.base)}
    return origin | ({"quantization": checkpoint.quantisation} if checkpoint.quantisation else {})


def _revision(name: str) -> str:
    settings = cached_settings(name)
    return settings.parent.name if settings else "local"

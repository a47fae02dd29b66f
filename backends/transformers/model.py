"""Loads a transformers model on the best device, without running any code from its repository."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from backends.cached import CachedBackend
from backends.errors import PlaygroundError
from backends.hub import load_failure
from backends.protocol import LoadOptions
from backends.transformers.linear import lay_out_linear_layers
from backends.transformers.packed_cache import PackedCache, can_pack
from backends.transformers.separate_cache import SeparateCache
from backends.transformers.tokenizer import read_vocabulary

TOLERANCES = {"float32": 0.001, "float16": 0.1, "bfloat16": 0.5}
_OWN_OPTIONS = ("device", "device_map", "dtype", "context_size", "threads", "chat_template", "onednn")
UNSTATED_CONTEXT = 8192  # for models with no limit of their own, such as recurrent ones


def load_transformers(name: str, options: LoadOptions) -> CachedBackend:
    """Load a Hugging Face name or a folder. Every failure is raised as a `PlaygroundError` with a remedy."""
    if options.dtype not in (None, *TOLERANCES):
        raise PlaygroundError(f"dtype: {options.dtype!r} is unknown. Use one of {', '.join(TOLERANCES)}.")
    device = choose_device(options.device)
    try:
        return _load(name, options, device)
    except PlaygroundError:
        raise
    except Exception as error:
        raise load_failure(name, error) from error


def _load(name: str, options: LoadOptions, device: torch.device) -> CachedBackend:
    config = _without_own_code(AutoConfig, name, lambda: PreTrainedConfig.get_config_dict(name)[0])
    _check_causal(name, config)
    config._attn_implementation = None  # a config can name a kernel to download and run
    context_size = _context_size(config, options.context_size)
    dtype = options.dtype or choose_dtype(device, config.dtype)
    tokenizer = _without_own_code(AutoTokenizer, name, lambda: get_tokenizer_config(name))
    spread = options.device is None and torch.cuda.device_count() > 1
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        name,
        config=config,
        dtype=getattr(torch, dtype),
        device_map=options.device_map or ("auto" if spread else str(device)),
        trust_remote_code=False,
        output_loading_info=True,
    )
    model, report = loaded
    if missing := sorted(report["missing_keys"]):  # transformers fills these with random numbers
        raise PlaygroundError(
            f"model: {name} has no weights for {missing[0]} ({len(missing)} missing in all), so its numbers would be "
            "random. Choose a complete causal language model."
        )
    if options.threads:
        torch.set_num_threads(options.threads)

    logit_count = model.get_output_embeddings().weight.shape[0]
    vocabulary = read_vocabulary(tokenizer, logit_count, model.generation_config, options.chat_template)
    size = len(vocabulary)
    devices = sorted({str(parameter.device) for parameter in model.parameters()})
    onednn = options.onednn is not False and lay_out_linear_layers(model)
    warnings = options.unused(_OWN_OPTIONS, "this is a transformers model, which device and device_map place")
    if device.type != "cpu" and {"cpu", "meta"} & set(devices):
        warnings.append("device: part of the model did not fit on the GPU, so it will run slowly.")
    if options.onednn and not onednn:
        warnings.append("onednn: not used, as it needs float32 on an x86 CPU, and a build of torch that has oneDNN.")
    return CachedBackend(
        name=name,
        vocabulary=vocabulary,
        context_size=context_size,
        tolerance=TOLERANCES[dtype],
        environment={
            "backend": "transformers",
            "revision": _revision(name),
            "device": ", ".join(devices),
            "dtype": dtype,
            "onednn": "on" if onednn else "off",
            "transformers": transformers.__version__,
            "torch": str(torch.__version__),
        },
        cache=PackedCache(model, size) if can_pack(model) else SeparateCache(model, size, TOLERANCES[dtype]),
        warnings=warnings,
    )


def choose_device(asked: str | None) -> torch.device:
    """By default CUDA, then MPS, then the CPU. One that was asked for and is not there is an error."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if asked is None:
        return torch.device(next(kind for kind, count in counts.items() if count))
    kind, _, number = asked.partition(":")
    if kind not in counts or not (number or "0").isdecimal():
        raise PlaygroundError(f"device: {asked!r} is unknown. Use cpu, cuda, cuda:N or mps.")
    if int(number or 0) >= counts[kind]:
        raise PlaygroundError(
            f"device: torch finds no GPU called {asked}. Use device cpu, or install a build of torch for your GPU."
        )
    return torch.device(asked)


def choose_dtype(device: torch.device, stored: torch.dtype | None) -> str:
    """Half precision only where the weights were published in it and the hardware computes in it.

    A model kept in float32 can have logits near -100 (gpt2 does), which bfloat16 rounds to steps of 0.5.
    """
    if stored == torch.float16 and device.type != "cpu":
        return "float16"
    if stored != torch.bfloat16:
        return "float32"
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        features = torch.cpu.get_capabilities()
        native = any(features.get(feature) for feature in ("avx512_bf16", "amx_bf16", "bf16"))
    return "bfloat16" if native else "float32"


def _without_own_code(auto_class: Any, name: str, read_settings: Callable[[], dict[str, Any]]) -> Any:
    """transformers refuses a repository's own code with a plain ValueError. `auto_map` is where such code is named."""
    try:
        return auto_class.from_pretrained(name, trust_remote_code=False)
    except ValueError as error:
        if type(error) is not ValueError or auto_class.__name__ not in read_settings().get("auto_map", ()):
            raise
        raise PlaygroundError(
            f"model: cannot load {name}: it needs code from its own repository, which is never run. "
            "Use a GGUF conversion of it."
        ) from error


def _check_causal(name: str, config: Any) -> None:
    encoder = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(config, "is_decoder", False)
    if encoder or getattr(config, "is_encoder_decoder", False):
        kind = "an encoder"
    elif config.model_type not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        kind = "not a text generator"
    else:
        return
    raise PlaygroundError(
        f"model: {name} ({config.model_type}) is {kind}: it does not continue a text token by token. "
        "Choose a causal language model, such as openai-community/gpt2."
    )


def _context_size(config: Any, asked: int | None) -> int:
    trained: int | None = getattr(config.get_text_config(), "max_position_embeddings", None)
    if asked and trained and asked > trained:
        raise PlaygroundError(f"context_size: {asked} is more than this model's {trained} tokens. Lower it.")
    return asked or trained or UNSTATED_CONTEXT


def _revision(name: str) -> str:
    config = None if Path(name).is_dir() else try_to_load_from_cache(name, "config.json")
    return Path(config).parent.name if isinstance(config, str) else "local"

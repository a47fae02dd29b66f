"""Keeps transformers from downloading kernels, which are code, unless the user has asked for them.

`use_kernels=False` stops only the replacement of layers. A config or a quantisation can fetch a kernel regardless.
"""

from __future__ import annotations

from typing import Any

import torch
from transformers.utils.import_utils import is_env_variable_true

from backends.errors import PlaygroundError

_SWITCH = "USE_HUB_KERNELS"  # transformers' own, which it takes to be on when it is not set
_UNPACKABLE = ("mxfp4", "fp8", "mxfp8", "metal")  # quantisations that need a kernel only while they stay packed
_KERNEL_ONLY = ("nvfp4", "eetq", "gguf")


def wants_kernels() -> bool:
    return bool(is_env_variable_true(_SWITCH))


def avoid_kernels(name: str, config: Any, quantisation: str | None) -> None:
    """Changes `config` so that its model needs no kernel. One that cannot do without is an error."""
    config._attn_implementation = config._experts_implementation = None  # a repository does not get to choose code
    if config.model_type == "rwkv":  # it fetches one as it is built, and could not be used afterwards
        raise PlaygroundError(
            f"model: {name} is an RWKV model, which has no standard cache. Use a GGUF conversion of it."
        )
    if wants_kernels():
        return
    if quantisation in _KERNEL_ONLY:
        raise PlaygroundError(
            f"model: {name} is quantised with {quantisation}, which runs only on code from Hugging Face. "
            f"Set {_SWITCH}=1 to download and run that, or use a GGUF file."
        )
    if quantisation in _UNPACKABLE:
        for part in (config, config.get_text_config()):
            if settings := getattr(part, "quantization_config", None):
                settings["dequantize"] = True


def unpacking_warnings(quantisation: str | None, device: torch.device) -> list[str]:
    """Only where a kernel could have kept the weights packed."""
    kernel_device = "mps" if quantisation == "metal" else "cuda"
    if quantisation not in _UNPACKABLE or wants_kernels() or device.type != kernel_device:
        return []
    return [
        f"model: its {quantisation} weights are unpacked, which takes two to four times the memory. To keep them "
        f"packed, set {_SWITCH}=1, which downloads and runs code from Hugging Face."
    ]

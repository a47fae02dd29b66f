"""Quantised checkpoints, most of which need another package or a kernel. No kernel is fetched unless users ask."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING
from transformers.utils.import_utils import is_env_variable_true

from backends.errors import PlaygroundError, first_line

# Checked before the weights are downloaded. For other methods, transformers' own advice is passed on.
_PACKAGES = {
    "bitsandbytes": ["bitsandbytes"],
    "gptq": ["gptqmodel", "optimum"],
    "awq": ["gptqmodel"],
    "compressed-tensors": ["compressed-tensors"],
}
_SWITCH = "USE_HUB_KERNELS"  # transformers' own, which it takes to be on when it is not set
_UNPACKABLE = ("mxfp4", "fp8", "mxfp8", "metal")  # quantisations that need a kernel only while they stay packed
_KERNEL_ONLY = ("nvfp4", "eetq", "gguf")


def quantisation(name: str, config: Any) -> str | None:
    """The checkpoint's method, if it has one. One that cannot be read here is an error."""
    if not (settings := next(_settings(config), None)):
        return None
    older = settings.get("load_in_4bit") or settings.get("load_in_8bit")
    method: str | None = "bitsandbytes" if older else settings.get("quant_method")
    if method not in (*_PACKAGES, *AUTO_QUANTIZATION_CONFIG_MAPPING):  # transformers would take it for unquantised
        raise PlaygroundError(
            f"model: {name} is quantised for another runtime ({method or 'such as MLX'}), and transformers cannot "
            "read it. Use the original model, or a GGUF conversion of it."
        )
    if missing := [package for package in _PACKAGES.get(method, ()) if not find_spec(package.replace("-", "_"))]:
        raise PlaygroundError(
            f"model: {name} is quantised with {method}, which needs {' and '.join(missing)}. "
            f"Run `pip install {' '.join(missing)}`, or use a GGUF conversion of it."
        )
    return method


@contextmanager
def explained(name: str, method: str | None) -> Iterator[None]:
    """Gives the right remedy when a quantised checkpoint fails to load for want of a package or of GPU memory."""
    try:
        yield
    except (ImportError, ValueError) as error:
        if method and isinstance(error, ImportError):
            raise PlaygroundError(f"model: {name} is quantised with {method}. {first_line(error)}.") from error
        if method and "dispatched on the CPU or the disk" in str(error):
            raise PlaygroundError(
                f"model: {name} does not fit on the GPU, and {method} cannot keep a part of it elsewhere. "
                "Free some GPU memory, use device cpu, or use a GGUF conversion of it."
            ) from error
        raise


def wants_kernels() -> bool:
    return bool(is_env_variable_true(_SWITCH))


def avoid_kernels(name: str, config: Any, quantisation: str | None) -> None:
    """Changes `config` so that its model downloads no kernel, which is code. One that cannot do without is an error.

    `use_kernels=False` stops only the replacement of layers. A config or a quantisation can fetch a kernel regardless.
    """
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
        for settings in _settings(config):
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


def _settings(config: Any) -> Iterator[dict[str, Any]]:
    return filter(None, (getattr(part, "quantization_config", None) for part in (config, config.get_text_config())))

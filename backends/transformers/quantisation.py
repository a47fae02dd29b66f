"""Quantised transformers checkpoints, most of which need another package."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING

from backends.errors import PlaygroundError, first_line

# Checked before the weights are downloaded. For other methods, transformers' own advice is passed on.
_PACKAGES = {
    "bitsandbytes": ["bitsandbytes"],
    "gptq": ["gptqmodel", "optimum"],
    "awq": ["gptqmodel"],
    "compressed-tensors": ["compressed-tensors"],
}


def quantisation(name: str, config: Any) -> str | None:
    """The checkpoint's method, if it has one. One that cannot be read here is an error."""
    settings = getattr(config, "quantization_config", None) or getattr(
        config.get_text_config(), "quantization_config", None
    )
    if not settings:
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

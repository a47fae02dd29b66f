"""Where a transformers model runs, and in which number format."""

import gc
import io
from typing import Any

import psutil
import torch

from backends.errors import PlaygroundError, first_line
from backends.protocol import LoadOptions
from backends.supervision import room_for_weights

_PLACES = {"cpu": "in the CPU's memory", "disk": "on disk"}


def choose_device(asked: str | None) -> tuple[torch.device, list[str]]:
    """By default CUDA, then MPS, then the CPU, with a note if that passes over a GPU that does not work.

    One that was asked for and cannot be used is an error.
    """
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    kind, _, number = (asked or next(kind for kind, count in counts.items() if count)).partition(":")
    if kind not in counts or not (number or "0").isdecimal():
        raise PlaygroundError(f"device: {asked!r} is unknown. Use cpu, cuda, cuda:N or mps.")
    if int(number or 0) >= counts[kind]:
        raise PlaygroundError(
            f"device: torch finds no GPU called {asked}. Use device cpu, or install a build of torch for your GPU."
        )
    device = torch.device(kind, int(number)) if number else torch.device(kind)
    if kind != "cuda" or not (fault := _fault(device)):
        return device, []
    cause = f"torch cannot use the GPU ({fault})"
    remedy = "Update the GPU's driver, or install a build of torch that suits it (see `./run doctor`)."
    if asked:
        raise PlaygroundError(f"device: {cause}. {remedy} Until then, use device cpu.")
    return torch.device("cpu"), [f"device: {cause}, so the model runs on the CPU. {remedy}"]


def _fault(device: torch.device) -> str:
    """torch also counts a GPU whose driver is too old for it, or that its build has no code for. Only trying tells."""
    try:
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError) as error:  # the second, from a build without CUDA
        return first_line(error).partition(". ")[0]
    return ""


def choose_dtype(device: torch.device, stored: torch.dtype | None) -> str:
    """Half precision only where the weights were published in it. A CPU also has to compute in it.

    A model kept in float32 can have logits near -100 (gpt2 does), which bfloat16 rounds to steps of 0.5.
    """
    if stored == torch.bfloat16 and _has_bfloat16(device):
        return "bfloat16"
    return "float16" if stored in (torch.float16, torch.bfloat16) and device.type != "cpu" else "float32"


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        with torch.cuda.device(-1 if device.index is None else device):  # -1 is the current one
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    features = torch.cpu.get_capabilities()
    return any(features.get(feature) for feature in ("avx512_bf16", "amx_bf16", "bf16"))


def placement(device: torch.device, options: LoadOptions) -> dict[str, Any]:
    """`from_pretrained`'s arguments. What does not fit on the GPUs goes to the CPU's memory, and then to disk."""
    if device.type == "cpu":
        return {"device_map": options.device_map or "cpu"}
    release_memory(device)
    budgets: dict[int | str, int]
    if device.type == "mps":  # it shares the CPU's memory, so the next place is the disk
        budgets = {"mps": room_for_weights(torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory())}
    else:
        one = options.device is not None and options.device_map is None
        gpus = [device.index or 0] if one else range(torch.cuda.device_count())
        budgets = {gpu: room_for_weights(torch.cuda.mem_get_info(gpu)[0]) for gpu in gpus}
        budgets["cpu"] = psutil.virtual_memory().available * 9 // 10
    return {"device_map": options.device_map or "auto", "max_memory": budgets}


def release_memory(device: torch.device) -> None:
    """Hands back the GPU memory of models that nothing refers to. torch would keep it from llama.cpp and others."""
    if device.type != "cpu":
        gc.collect()  # a model that is spread over several devices refers to itself, through accelerate's hooks
        (torch.mps if device.type == "mps" else torch.cuda).empty_cache()


def places(model: Any) -> list[str]:
    """The devices that hold a model's weights, and `disk`. Offloaded weights themselves only say `meta`."""
    if mapped := getattr(model, "hf_device_map", None):
        return sorted({f"cuda:{place}" if isinstance(place, int) else str(place) for place in mapped.values()})
    return sorted({str(parameter.device) for parameter in model.parameters()})


def input_device(model: Any) -> torch.device:
    """Where the model computes. `model.device` is `meta` if its first layer is offloaded."""
    return torch.device(next((place for place in places(model) if place not in _PLACES), "cpu"))


def spill_warnings(model: Any, device: torch.device) -> list[str]:
    """A warning if weights are anywhere slower than `device`."""
    slower = [_PLACES[place] for place in places(model) if place in _PLACES and place != device.type]
    if not slower:
        return []
    return [
        f"device: the model does not fit {'in memory' if device.type == 'cpu' else 'on the GPU'}, so layers are kept "
        f"{' and '.join(slower)}, which is much slower. Choose a smaller model, or a GGUF file."
    ]


def to_bytes(state: object) -> bytes:
    """A slot's tensors in main memory. `from_bytes` puts them back on their devices."""
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Any:
    """Only for what `to_bytes` gave in this process."""
    return torch.load(io.BytesIO(data), weights_only=False)

"""How many of a GGUF model's layers go to the GPU."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

import llama_cpp

from backends.errors import PlaygroundError
from backends.llama_cpp import ggml
from backends.on_disk.gguf_header import GgufHeader
from backends.protocol import LoadOptions
from backends.supervision import room_for_weights

ALL = -1
_REMEDY = "install a build for your GPU: `./run doctor`, or `logit-playground doctor`, gives the command"


class Placement:
    """The numbers of layers to try, and what to tell the user about the one that worked."""

    def __init__(self, header: GgufHeader, options: LoadOptions) -> None:
        if options.device not in (None, "cpu", "cuda", "mps", "gpu"):
            raise PlaygroundError(f"device: {options.device!r} is unknown to llama.cpp. Use cpu, cuda, mps or gpu.")
        self._options = options
        self._sizes = _layer_sizes(header)
        self._has_gpu = options.device != "cpu" and llama_cpp.llama_supports_gpu_offload()
        # A build lists its CUDA or ROCm backend even when the driver is too old to give it a device.
        self._bad_driver = options.device != "cpu" and not self._has_gpu and _built_for_a_driver()
        self._remedy = "update the GPU's driver" if self._bad_driver else _REMEDY
        if options.device not in (None, "cpu") and not self._has_gpu:
            raise PlaygroundError(
                f"device: this llama.cpp finds no GPU for {options.device}. Use cpu, or {self._remedy}."
            )

    def attempts(self) -> Iterator[int]:
        """Those that should fit, then fewer and fewer, down to none. A number that was asked for is the only one."""
        if not self._has_gpu or self._options.gpu_layers is not None:
            yield (self._options.gpu_layers or 0) if self._has_gpu else 0
            return
        layers = len(self._sizes)
        if free := ggml.free_memory(ggml.GPU) or ggml.free_memory(ggml.INTEGRATED_GPU):
            room = sum(map(room_for_weights, free))
            layers = sum(size <= room for size in accumulate(self._sizes))
        yield ALL if layers == len(self._sizes) else layers
        while layers:
            layers = layers * 4 // 5
            yield layers

    def warnings(self, layers: int) -> list[str]:
        if self._has_gpu and self._options.gpu_layers is None and layers != ALL:
            return [
                f"device: {layers} of the model's {len(self._sizes)} layers fit on the GPU. The rest run on the CPU, "
                "which is slower. Free some GPU memory or choose a smaller quantisation, or set gpu_layers yourself."
            ]
        if not self._has_gpu and (self._options.gpu_layers or self._bad_driver):
            key = "gpu_layers" if self._options.gpu_layers else "device"
            return [f"{key}: no GPU is in use, so the model runs on the CPU. To use one, {self._remedy}."]
        return []


def _layer_sizes(header: GgufHeader) -> list[int]:
    """In bytes, in the order that llama.cpp moves them to the GPU: the output layer, then the blocks from the last."""
    tensors, blocks = header.tensor_sizes, Counter[int]()
    for name, size in tensors.items():
        if block := re.match(r"blk\.(\d+)\.", name):
            blocks[int(block[1])] += size
    output = tensors.get("output.weight") or tensors.get("token_embd.weight", 0)
    return [output, *(blocks[number] for number in sorted(blocks, reverse=True))]


def _built_for_a_driver() -> bool:
    return re.search(rb"\b(CUDA|ROCm) :", llama_cpp.llama_print_system_info()) is not None

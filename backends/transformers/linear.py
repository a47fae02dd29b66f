"""Linear layers for the CPU, on which a step for three sequences costs little more than a step for one.

torch's own float32 product rearranges the weights at every call with more than one row, which doubles its time. So they
are laid out once for oneDNN, or else multiplied in blocks that are small enough to be rearranged in the CPU's cache.
"""

import platform
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise")
_USUAL_ROWS = 4  # a hint for the layout; any number works
_FEW_ROWS = 16  # with more, rearranging pays
_BLOCK = 16  # outputs


def gains_from_onednn() -> bool:
    """torch's own product is Intel's MKL, which is faster than oneDNN on Intel's processors and slower on AMD's.

    A timing would vary from load to load, and a run's rounding with it.
    """
    return str(torch.cpu.get_capabilities().get("cpu_name")).startswith("AMD")


def lay_out_linear_layers(model: Any) -> bool:
    """Replace them in a float32 model on an x86 CPU. Returns whether any was.

    This relies on two of torch's private operators. Without them, the model is left as it is.
    """
    available = torch.backends.mkldnn.is_available() and all(hasattr(torch.ops.mkldnn, name) for name in _OPERATORS)  # type: ignore[no-untyped-call]
    if not (available and _is_suited(model)):
        return False
    for name in [name for name, module in model.named_modules() if type(module) in (torch.nn.Linear, Conv1D)]:
        layer = model.get_submodule(name)  # one at a time, so that memory never holds the model twice
        model.set_submodule(name, _Linear(layer.weight.detach(), layer.bias, transposed=type(layer) is Conv1D))
    with torch.inference_mode():  # finds the layers whose weights the model reads itself
        model(input_ids=torch.zeros(1, 2, dtype=torch.long))
    return any(isinstance(module, _Linear) and module.laid_out for module in model.modules())


def multiply_in_blocks(model: Any) -> None:
    """For a float32 model on an x86 CPU, without oneDNN. No weight is copied."""
    for module in model.modules() if _is_suited(model) else ():
        if type(module) is torch.nn.Linear and module.weight.is_contiguous():
            module.__class__ = _BlockedLinear


def _is_suited(model: Any) -> bool:
    in_memory = all(each.device.type == "cpu" and each.dtype == torch.float32 for each in model.parameters())
    return in_memory and platform.machine().lower() in ("x86_64", "amd64")


class _BlockedLinear(torch.nn.Linear):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        weight = self.weight
        (size, width), rows = weight.shape, inputs.shape[:-1].numel()
        if not 1 < rows <= _FEW_ROWS or size % _BLOCK:
            return torch.nn.functional.linear(inputs, weight, self.bias)
        blocks = weight.view(-1, _BLOCK, width).mT  # [blocks, width, outputs]
        products = torch.bmm(inputs.reshape(rows, width).expand(size // _BLOCK, -1, -1), blocks)
        outputs = products.transpose(0, 1).reshape(*inputs.shape[:-1], size)
        return outputs if self.bias is None else outputs + self.bias


class _Linear(torch.nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, *, transposed: bool) -> None:
        super().__init__()
        self.bias = bias
        self._transposed, self.laid_out = transposed, True
        rows = weight.t().contiguous() if transposed else weight
        self.out_features, self.in_features = rows.shape
        self._weight: torch.Tensor = torch.ops.mkldnn._reorder_linear_weight(rows, _USUAL_ROWS)

    @property
    def weight(self) -> torch.Tensor:
        """A layer whose weights are read goes back to the plain layout for good."""
        self._weight, self.laid_out = self._weight.to_dense(), False
        return self._weight.t() if self._transposed else self._weight

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not self.laid_out or not inputs.numel():
            return torch.nn.functional.linear(inputs, self._weight.to_dense(), self.bias)
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise.default(
            inputs, self._weight, self.bias, "none", [], ""
        )
        return outputs

"""A slot's tensors as bytes in main memory, and back on the devices that they came from."""

from __future__ import annotations

import io
from typing import Any

import torch


def to_bytes(state: object) -> bytes:
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Any:
    """Only for what `to_bytes` gave in this process."""
    return torch.load(io.BytesIO(data), weights_only=False)

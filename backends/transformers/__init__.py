"""Hugging Face transformers, on CUDA, MPS or the CPU."""

from backends.transformers.borrowed import BorrowedModel
from backends.transformers.model import load_transformers

__all__ = ["BorrowedModel", "load_transformers"]

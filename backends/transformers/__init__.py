"""Hugging Face transformers, on CUDA, MPS or the CPU."""

from backends.transformers.model import load_transformers

__all__ = ["load_transformers"]

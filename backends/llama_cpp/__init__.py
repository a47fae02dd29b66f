"""GGUF files, through llama-cpp-python's low-level API."""

from backends.llama_cpp.model import load_gguf

__all__ = ["load_gguf"]

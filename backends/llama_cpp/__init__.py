"""GGUF files, through llama-cpp-python's low-level API."""

"""Hugging Face transformers, on CUDA, MPS or the CPU."""

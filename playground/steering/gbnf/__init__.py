"""GBNF, llama.cpp's grammar format, with the meaning that it has there."""

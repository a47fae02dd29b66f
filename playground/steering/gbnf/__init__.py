"""GBNF, llama.cpp's grammar format, with the meaning that it has there."""

from playground.steering.gbnf.translation import gbnf_to_lark

__all__ = ["gbnf_to_lark"]

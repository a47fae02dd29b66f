"""Writes a preset for other tools."""

from __future__ import annotations

from playground.preset.exporters.marks import Exported, Mark

__all__ = ["FORMATS", "Exported", "Mark"]

FORMATS = {
    "sillytavern": "SillyTavern text-completion preset",
    "koboldcpp": "KoboldCpp request",
    "llama-server": "llama-server request",
    "vllm": "vLLM request",
    "openai": "OpenAI request",
    "transformers": "transformers generation_config.json",
    "python": "Python snippet",
}

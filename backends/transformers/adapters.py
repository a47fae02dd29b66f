"""LoRA adapters, as peft saves them."""

from __future__ import annotations

import os
from pathlib import Path

from transformers.utils.import_utils import is_peft_available

from backends.errors import PlaygroundError
from backends.transformers.files import optional_json

# The first acts only after certain tokens, which transformers does not tell it. The second names a module to import.
_UNSUPPORTED = ("alora_invocation_tokens", "megatron_config")


def adapted_model(name: str) -> str | None:
    """If a folder or repository holds an adapter, the model that it changes. One that cannot be applied is an error."""
    if not (settings := optional_json(name, "adapter_config.json")):
        return None
    if settings.get("peft_type") != "LORA" or any(settings.get(key) for key in _UNSUPPORTED):
        raise PlaygroundError(
            f"model: {name} is an adapter, but not a plain LoRA one. Merge it into its model with peft, and load that."
        )
    if not is_peft_available():  # transformers would load weights beside the adapter as if it were not there
        raise PlaygroundError(f"model: {name} is a LoRA adapter, which needs peft. Run `pip install peft`.")
    if any(Path(name).glob("model*.safetensors")) or any(Path(name).glob("pytorch_model*.bin")):
        return name
    base = settings.get("base_model_name_or_path")
    if not isinstance(base, str) or not base or (base.startswith(("/", ".")) and not os.path.isdir(base)):
        raise PlaygroundError(
            f"model: {name} is a LoRA adapter for {base!r}, which is not there. "
            "Set base_model_name_or_path in its adapter_config.json to the model's name or folder."
        )
    return base

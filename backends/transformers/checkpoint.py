"""Reads a transformers checkpoint, without running any code from its repository."""

import math
import os
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMultimodalLM, AutoTokenizer, PreTrainedConfig
from transformers.models.auto import modeling_auto
from transformers.models.auto.tokenization_auto import get_tokenizer_config
from transformers.utils.import_utils import is_peft_available

from backends.downloading import download_weights
from backends.errors import PlaygroundError
from backends.transformers.files import optional_file, optional_json, source
from backends.transformers.quantisation import avoid_kernels, explained, quantisation, wants_kernels

_FLOATS = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
# The first acts only after certain tokens, which transformers does not tell it. The second names a module to import.
_UNSUPPORTED_LORA = ("alora_invocation_tokens", "megatron_config")


class Checkpoint:
    """A Hugging Face name or a folder. If it holds a LoRA adapter, `base` is the model that the adapter changes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._own_files = source(name)
        adapted = _adapted_model(self._own_files)
        self.is_adapter = adapted is not None
        self.base = adapted if adapted and adapted != self._own_files else name
        self._base_files = base = self._own_files if self.base == name else source(self.base)
        self.config = _without_own_code(AutoConfig, base, lambda: PreTrainedConfig.get_config_dict(base)[0])
        self._model_class = _model_class(self.base, self.config)
        self.is_known_causal = self._model_class is AutoModelForCausalLM
        self.quantisation = quantisation(self.base, self.config)
        avoid_kernels(self.base, self.config, self.quantisation)

    def published_dtype(self) -> torch.dtype | None:
        """Multimodal configs may give it only for their text model, and some configs not at all."""
        stated: torch.dtype | None = self.config.dtype or self.config.get_text_config().dtype
        return stated or _dtype_of_weights(self._base_files)

    def load_tokenizer(self) -> Any:
        """An adapter's own, if it has one."""
        has_own = self.base != self.name and optional_file(self._own_files, "tokenizer_config.json")
        name = self._own_files if has_own else self._base_files
        return _without_own_code(AutoTokenizer, name, lambda: get_tokenizer_config(name))

    def download(self) -> None:
        download_weights(self._base_files)

    def load_model(self, dtype: str, placement: dict[str, Any]) -> Any:
        # Most offloaded weights are read from the checkpoint itself. Those that loading rearranges are written here.
        folder = tempfile.TemporaryDirectory(prefix="logit-playground-", ignore_cleanup_errors=True)
        with explained(self.base, self.quantisation):
            model, report = self._model_class.from_pretrained(
                self._base_files,
                config=self.config,
                dtype=getattr(torch, dtype),
                offload_folder=folder.name,
                trust_remote_code=False,
                use_kernels=wants_kernels(),
                output_loading_info=True,
                **placement,
            )
        weakref.finalize(model, folder.cleanup)
        _check_complete(self.base, report["missing_keys"])
        if self.base != self.name:  # transformers itself applies an adapter that lies beside the weights
            self._apply_adapter(model)
        return model

    def _apply_adapter(self, model: Any) -> None:
        report = model.load_adapter(self._own_files)
        _check_complete(self.name, report.missing_keys)
        if unused := [key for key in report.unexpected_keys if "lora_" in key]:
            raise PlaygroundError(
                f"model: the adapter {self.name} has weights, such as {min(unused)}, with no place in {self.base}. "
                "Check base_model_name_or_path in its adapter_config.json, or merge it into its model with peft."
            )


def _without_own_code(auto_class: Any, name: str, read_settings: Callable[[], dict[str, Any]]) -> Any:
    """transformers refuses a repository's own code with a plain ValueError. `auto_map` is where such code is named."""
    try:
        return auto_class.from_pretrained(name, trust_remote_code=False)
    except ValueError as error:
        if type(error) is not ValueError or auto_class.__name__ not in read_settings().get("auto_map", ()):
            raise
        raise PlaygroundError(
            f"model: cannot load {name}: it needs code from its own repository, which is never run. "
            "Use a GGUF conversion of it."
        ) from error


def _model_class(name: str, config: Any) -> Any:
    """A model that also takes images or sound is given text alone."""
    masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if (masked and not getattr(config, "is_decoder", False)) or getattr(config, "is_encoder_decoder", False):
        kind = "an encoder"
    elif config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return AutoModelForCausalLM
    elif config.model_type in modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES:
        return AutoModelForMultimodalLM
    else:
        kind = "not a text generator"
    raise PlaygroundError(
        f"model: {name} ({config.model_type}) is {kind}: it does not continue a text token by token. "
        "Choose a causal language model, such as openai-community/gpt2."
    )


def _check_complete(name: str, missing: Collection[str]) -> None:
    if missing:  # transformers fills these with random numbers
        raise PlaygroundError(
            f"model: {name} has no weights for {min(missing)} ({len(missing)} missing in all), so its output would be "
            "random. Choose a complete causal language model."
        )


def _dtype_of_weights(name: str) -> torch.dtype | None:
    """The format of most of the unquantised numbers in the first file of weights."""
    shards = optional_json(name, "model.safetensors.index.json").get("weight_map", {}).values()
    if not (path := optional_file(name, min(shards, default="model.safetensors"))):
        return None
    counts = Counter[torch.dtype]()
    with safe_open(path, "pt") as file:
        for tensor in map(file.get_slice, file.keys()):
            if dtype := _FLOATS.get(tensor.get_dtype()):
                counts[dtype] += math.prod(tensor.get_shape())
    return max(counts, key=counts.__getitem__, default=None)


def _adapted_model(name: str) -> str | None:
    """If a folder or repository holds an adapter, the model that it changes. One that cannot be applied is an error."""
    if not (settings := optional_json(name, "adapter_config.json")):
        return None
    if settings.get("peft_type") != "LORA" or any(settings.get(key) for key in _UNSUPPORTED_LORA):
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

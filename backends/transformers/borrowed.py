"""A model object that its owner has loaded, and may change between runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from backends.cached import CHUNK, Cache, CachedBackend
from backends.errors import PlaygroundError
from backends.long_rope import LongRopeBackend
from backends.protocol import Backend, Capabilities, LoadOptions, Plan
from backends.transformers.forward import Forward, LongForward, original_context
from backends.transformers.model import best_cache, context_size, environment, logit_count, tolerance
from backends.transformers.multimodal import check_continues_text, sample_logits
from backends.transformers.separate_cache import SeparateCache
from backends.transformers.tokenizer import read_vocabulary
from backends.vocabulary import Vocabulary
from backends.wrapper import Wrapper

# Code that treats each position alike, however the tokens are grouped into passes.
_LORA = ("peft.peft_model", "peft.tuners.lora.", "peft.tuners.tuners_utils", "peft.utils.")
_LIBRARIES = ("torch.", "transformers.", "kernels.", "bitsandbytes.", *_LORA)


class BorrowedModel(Wrapper):
    """Each run gets a new backend with an empty cache, made for the object as it is then."""

    def __init__(
        self, model: torch.nn.Module, tokenizer: Any, options: LoadOptions, vocabulary: Vocabulary | None = None
    ) -> None:
        core = _core(model)
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise PlaygroundError(
                "tokenizer: a model object needs one. Give tokenizer=AutoTokenizer.from_pretrained(...)."
            )
        self._model: torch.nn.Module | None = model
        self.name = core.name_or_path or type(core).__name__
        self.context_size = context_size(core.config, options.context_size)
        if vocabulary is None or len(vocabulary) > (logit_count(core) or len(vocabulary)):
            vocabulary = read_vocabulary(tokenizer, logit_count(core), core.generation_config, options.chat_template)
        self.vocabulary = vocabulary
        self.warnings = options.unused(("context_size", "chat_template"), "a model object is used as it is")
        super().__init__(self._backend())
        if core.config.get_text_config() is not core.config and not _has_own_code(model):
            check_continues_text(self.inner, sample_logits(self.name, core, _Pass(model)))
        self.may_change = True

    @property
    def batch_size(self) -> int:
        """An experiment asks before its run begins, when a hook may have just been added."""
        return 1 if self._model is None or _has_own_code(self._model) else Capabilities.of(self.inner).batch_size

    def begin(self, plan: Plan) -> int:
        self.inner = self._backend()
        self.tolerance, self.environment = self.inner.tolerance, self.inner.environment
        return self.inner.begin(replace(plan, resume=False, joins=False))

    def close(self) -> None:
        self._model = None
        self.inner.close()

    def _backend(self) -> Backend:
        """A hook may act on a pass's last position, or only on the prompt. So it sees the passes of `generate`: one
        sequence each, with the whole prompt in the first and then a token at a time."""
        if self._model is None:
            raise PlaygroundError(f"model: {self.name} has been closed. Load it again.")
        core, call, as_generate = _core(self._model), _Pass(self._model), _has_own_code(self._model)

        def cache(forward: Forward) -> Cache:
            return SeparateCache(forward, token_by_token=True) if as_generate else best_cache(forward)

        dtype = str(core.dtype).removeprefix("torch.")
        backend = CachedBackend(
            name=self.name,
            vocabulary=self.vocabulary,
            context_size=self.context_size,
            tolerance=tolerance(dtype, quantised=getattr(core, "is_quantized", False)),
            environment=environment(core, dtype, {"object": type(self._model).__name__}),
            cache=cache(Forward(core, len(self.vocabulary), call)),
            warnings=self.warnings,
            chunk=self.context_size if as_generate else CHUNK,
        )
        if (limit := original_context(core)) is None or self.context_size <= limit:
            return backend
        return LongRopeBackend(backend, cache(LongForward(core, len(self.vocabulary), limit, call)), limit)


class _Pass:
    """Calls the object without dropout, and leaves each module in the mode that it was in."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model, self._modules = model, list(model.modules())

    def __call__(self, **inputs: Any) -> Any:
        training = [module for module in self._modules if module.training]
        try:
            for module in training:
                module.training = False
            # A tensor that a hook or a layer keeps from inference mode could never be used in training again.
            with torch.inference_mode(False), torch.no_grad():
                return self._model(**inputs)
        finally:
            for module in training:
                module.training = True


def _core(model: torch.nn.Module) -> Any:
    """The transformers model, which peft or torch.compile may have wrapped. One that cannot be run is an error."""
    core: Any = next((module for module in model.modules() if isinstance(module, PreTrainedModel)), None)
    if core is None or not core.can_generate() or core.config.is_encoder_decoder:
        raise PlaygroundError(
            f"model: a {type(model).__name__} does not continue a text token by token. "
            "Give what AutoModelForCausalLM.from_pretrained returns."
        )
    for name, adapter in getattr(model, "peft_config", {}).items():
        reads_it_all = getattr(adapter, "alora_invocation_tokens", None) or adapter.peft_type == "XLORA"
        if adapter.is_prompt_learning or reads_it_all:
            raise PlaygroundError(
                f"model: the adapter {name!r} is a learnt prompt, an aLoRA or an X-LoRA, which work only in peft's own "
                "generate. Use a plain LoRA."
            )
    return core


def _has_own_code(model: torch.nn.Module) -> bool:
    """Whether a pass runs a hook, a layer or a `forward` that is not a known library's."""
    everywhere = torch.nn.modules.module
    functions = [*everywhere._global_forward_hooks.values(), *everywhere._global_forward_pre_hooks.values()]
    homes = set()
    for module in model.modules():
        homes.add(type(module).__module__)
        functions += [module.forward, *module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    homes |= {getattr(function, "__globals__", {}).get("__name__", "") for function in functions}
    return not all(home.startswith(_LIBRARIES) for home in homes)

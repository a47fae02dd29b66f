"""Picks the backend for a model's name."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import fields
from importlib.util import find_spec
from typing import Any

from backends.errors import PlaygroundError, first_line
from backends.hosts import Host
from backends.installing import gguf
from backends.installing.probe import import_llama_cpp
from backends.on_disk import ollama
from backends.plugins import BackendPlugin
from backends.protocol import Backend, LoadOptions, Logits

_COMMON = [field.name for field in fields(LoadOptions)]
_LOWEST = {"context_size": 2, "threads": 1, "gpu_layers": -1, "top_logprobs": 1, "timeout": 1, "prompt_cache_mb": 0}
_SWITCHES = ("onednn",)
_HUB_GGUF = re.compile(r"[\w.-]+/[\w.-]+:.+")  # after the colon, a file or a quantisation


def load_model(name: str | os.PathLike[str] | Any, **options: Any) -> Backend:
    """Load a Hub name or folder (transformers), `file.gguf`, `owner/repo:file.gguf` or `ollama:name` (llama.cpp), a
    server's `http://host:port`, or `plugin:rest`. A transformers model object is used as it is, with `tokenizer=`.

    The options are the fields of `LoadOptions`, and any that a plug-in declares.
    """
    if not isinstance(name, str | os.PathLike):
        return _borrow(name, **options)
    name = os.path.expanduser(os.fspath(name).strip())
    plugin = BackendPlugin.named_in(name)
    own = plugin.options if plugin else {}
    checked = _check_options({key: options[key] for key in options if key not in own}, own)
    if not name:
        raise PlaygroundError("model: the name is empty. Give a Hugging Face name, a folder, a file or a URL.")
    if plugin:
        return plugin.load(name, checked, {key: options[key] for key in options if key in own})
    if name.partition(":")[0].lower() in ("http", "https"):
        from backends.servers import load_server

        return load_server(name, checked)
    if name.startswith(ollama.PREFIX):
        return _load_ollama(name, checked)
    if name.lower().endswith(".gguf") or needs_llama_cpp(name):
        return _load_gguf(name, checked)
    if not find_spec("torch"):
        raise PlaygroundError(f"model: {name} needs torch, which is not installed. Choose a GGUF file or a server.")
    from backends.transformers.model import load_transformers

    return load_transformers(name, checked)


def options_for(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Of the options for several models, those that this one takes: all but those of other models' plug-ins."""
    plugin = BackendPlugin.named_in(name) if options.keys() - _COMMON else None
    return {key: value for key, value in options.items() if key in _COMMON or (plugin and key in plugin.options)}


def check_backend_options(names: Collection[str], keys: Collection[str]) -> None:
    """Raises for a key that is not the own option of any of these models' plug-ins."""
    own = [key for name in names if keys and (plugin := BackendPlugin.named_in(name)) for key in plugin.options]
    for key in keys:
        if key not in own:
            remedy = f"Try {', '.join(own)}." if own else "Name a plug-in that has it with --model."
            remedy = f"Use --{key.replace('_', '-')}." if key in _COMMON and key != "api_key" else remedy
            raise PlaygroundError(f"--backend-option: no backend here has an option {key} of its own. {remedy}")


def load_processor(processor: Any) -> Callable[[list[int], list[int], Logits], Any]:
    """A transformers logits processor, as a function of the prompt's ids, the new ids and an array of logits."""
    from backends.transformers.processors import ArrayProcessor

    return ArrayProcessor(processor)


def open_host(tokenizer: Any, model: Any = None) -> Host:
    """`tokenizer` is that of transformers or mlx-lm, or a `llama_cpp.Llama`, which needs no `model` beside it."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(tokenizer).__mro__}
    if "llama_cpp" in libraries and hasattr(tokenizer, "create_completion"):
        from backends.llama_cpp.borrowed import llama_host

        return llama_host(tokenizer)
    if "mlx_lm" in libraries:
        from backends.mlx_lm import mlx_host

        return mlx_host(tokenizer, model)
    if "transformers" in libraries and hasattr(tokenizer, "eos_token_id"):
        from backends.transformers.host import transformers_host

        return transformers_host(tokenizer, model)
    raise PlaygroundError(
        f"tokenizer: expected that of transformers or mlx-lm, or a llama_cpp.Llama, not a {type(tokenizer).__name__}."
    )


def needs_llama_cpp(name: str) -> bool:
    """Whether this names a GGUF model. A mistyped path does not, and so starts no installation."""
    name = os.path.expanduser(name.strip())
    if name.startswith(ollama.PREFIX):
        with suppress(PlaygroundError):
            return bool(ollama.find(name))
    return os.path.isfile(name) or bool(_HUB_GGUF.fullmatch(name) and not os.path.isdir(name))


def _borrow(model: Any, /, tokenizer: object = None, **options: Any) -> Backend:
    if not hasattr(model, "modules"):
        raise PlaygroundError(f"model: expected a name or a transformers model, not a {type(model).__name__}.")
    from backends.transformers.borrowed import BorrowedModel

    return BorrowedModel(model, tokenizer, _check_options(options))


def _load_gguf(name: str, options: LoadOptions) -> Backend:
    try:
        import_llama_cpp()
    except (ImportError, OSError, RuntimeError) as error:  # the last two: its shared library does not load
        if gguf.is_missing() and not needs_llama_cpp(name):
            raise PlaygroundError(f"model: there is no file {name}. Check the path.") from error
        state = "is not installed" if gguf.is_missing() else f"does not work ({first_line(error)})"
        raise PlaygroundError(
            f"model: GGUF support {state}. Run `{gguf.setup_command()}`, which picks the build for this machine, "
            "or `pip install llama-cpp-python`."
        ) from error
    from backends.llama_cpp.model import load_gguf

    return load_gguf(name, options)


def _load_ollama(name: str, options: LoadOptions) -> Backend:
    found = ollama.find(name)
    try:
        model = _load_gguf(str(found.path), options)
    except PlaygroundError as error:
        raise ollama.load_failure(name, found, error) from error
    mended = [ollama.OWN_LAYOUT, ollama.GO_TEMPLATE if model.vocabulary.chat_template else None]
    model.name = name
    model.warnings = [*model.warnings, *(f"model: {note}" for note in found.notes if note not in mended)]
    return model


def _check_options(options: dict[str, Any], own: Collection[str] = ()) -> LoadOptions:
    known = [*own, *_COMMON]
    for key, value in options.items():
        if key not in known:
            nearest = difflib.get_close_matches(key, known, n=1) or known
            raise PlaygroundError(f"{key}: no such model option. Try {', '.join(nearest)}.")
        if value is None:
            continue
        if key in _LOWEST and (type(value) is not int or value < _LOWEST[key]):
            raise PlaygroundError(f"{key}: {value!r} is out of range. Give a whole number from {_LOWEST[key]} up.")
        if key in _SWITCHES and not isinstance(value, bool):
            raise PlaygroundError(f"{key}: expected True or False, not {value!r}.")
        if key not in (*_LOWEST, *_SWITCHES) and not isinstance(value, str):
            raise PlaygroundError(f"{key}: {value!r} is not text. Give its name as a string.")
    return LoadOptions(**{key: value for key, value in options.items() if value != "auto" or key == "device_map"})

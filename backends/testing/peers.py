"""Each built-in runtime's own way to write a text, to set our speed beside."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, NamedTuple, TypeAlias

from backends.on_disk import ollama
from backends.protocol import LoadOptions, Tokens

Writer: TypeAlias = Callable[[Tokens, int], int]  # writes up to so many tokens greedily, and says how many it did


class Peer(NamedTuple):
    """`load` takes the model's name, its options, and the `environment` in which we ran it."""

    title: str
    load: Callable[[str, LoadOptions, Mapping[str, str]], AbstractContextManager[Writer]]


@contextmanager
def _transformers(name: str, options: LoadOptions, environment: Mapping[str, str]) -> Iterator[Writer]:
    import torch

    from backends.transformers.checkpoint import Checkpoint
    from backends.transformers.devices import choose_device, input_device, placement

    model = Checkpoint(name).load_model(environment["dtype"], placement(choose_device(options.device)[0], options))
    greedy = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "pad_token_id": 0}

    def write(prompt: Tokens, count: int) -> int:
        ids = torch.tensor([prompt], device=input_device(model))
        lengths = {"min_new_tokens": count, "max_new_tokens": count}
        return len(model.generate(ids, attention_mask=torch.ones_like(ids), **greedy, **lengths)[0]) - len(prompt)

    yield write


@contextmanager
def _llama_cpp(name: str, options: LoadOptions, environment: Mapping[str, str]) -> Iterator[Writer]:
    from llama_cpp import Llama

    from backends.llama_cpp.files import find_files
    from backends.llama_cpp.model import usable_cores

    path = ollama.find(name).path if name.startswith(ollama.PREFIX) else find_files(name)[0]
    on_gpu = re.search(r"(\w+) layers", environment["device"])
    layers = 0 if not on_gpu else -1 if on_gpu[1] == "all" else int(on_gpu[1])
    threads = options.threads or usable_cores()
    model: Any = Llama(str(path), n_gpu_layers=layers, n_threads=threads, n_threads_batch=threads, verbose=False)

    def write(prompt: Tokens, count: int) -> int:
        model.reset()
        done = model.create_completion(list(prompt), max_tokens=count, temperature=0)
        return int(done["usage"]["completion_tokens"])

    with closing(model):
        yield write


@contextmanager
def _server(name: str, options: LoadOptions, environment: Mapping[str, str]) -> Iterator[Writer]:
    from backends.servers.connection import Connection

    with closing(Connection(name, options.timeout, options.api_key)) as connection:
        settings = {"model": connection.model_card()["id"], "temperature": 0, "ignore_eos": True}
        if environment["backend"] == "llama-server":
            settings["cache_prompt"] = False  # as for our own short prompts

        def write(prompt: Tokens, count: int) -> int:
            # It repeats the last token, since llama-server fails on a reply that ends inside a character.
            own = {"prompt": prompt, "max_tokens": count, "logit_bias": {str(prompt[-1]): 100}}
            done = connection.call("/v1/completions", own | settings)
            return int(done["usage"]["completion_tokens"])

        yield write


PEERS = {  # by environment["backend"]
    "transformers": Peer("transformers' generate", _transformers),
    "llama.cpp": Peer("llama-cpp-python's create_completion", _llama_cpp),
    "llama-server": Peer("the server's own completion", _server),
    "vLLM": Peer("the server's own completion", _server),
}

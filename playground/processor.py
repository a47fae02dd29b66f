"""A preset's rules as a logits processor, for the generation loops of transformers, llama-cpp-python and mlx-lm."""

from __future__ import annotations

import copy
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile
from types import SimpleNamespace
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from backends import Backend, Logits, Plan, Query, Tokens
from backends.hosts import Host, HostCall, as_scores, current_call, read_arrays
from backends.loading import open_host
from playground.chat.prompt_text import raw_prompt
from playground.engine.compiling.program import Program
from playground.engine.compiling.prompt import Prompter
from playground.engine.following import DeadEndError, Follower, HostText
from playground.engine.run import with_keys
from playground.errors import PlaygroundError, PresetError
from playground.preset.hosting import needs_engine
from playground.preset.schema import Preset
from playground.steering.bias.spelling import spell
from playground.steering.context import Context
from playground.steering.select import cut_options

_PLACES = 256  # kept of a call, for a host that goes back to correct a draft; more for a large batch
_WIDTH_SLACK = 2048  # tokens by which logits and a vocabulary may differ, or a tenth if that is more
_HOPELESS = -1e9  # the score of a beam that cannot go on
_PROMPT_KEYS = ("prompt", "system", "memory", "history", "prefill", "prefill_ids", "exact_ids", "plain_text")
_HOST_SAMPLERS = ("temperature", "top_k", "top_p", "min_p", "typical_p")
_USE_ENGINE = "Use playground.generate on the loaded model."


def logits_processor(preset: Preset, tokenizer: Any, *, model: Any = None, sample: bool = False) -> PresetProcessor:
    """The preset's biases, bans, penalties, constraint and stop strings, for another library's generation loop.

    `tokenizer` is that of transformers or mlx-lm, or a `llama_cpp.Llama`. With the `model` that will write, a bias on a
    word of several tokens can look ahead, as it does in `generate`. The host samples, unless `sample` is set: then the
    preset's samplers and seed pick each token. Bans act as under `ban_strategy: mask`. A rule that needs more than the
    next token's logits raises `PresetError`.
    """
    return PresetProcessor(with_keys(preset, {}), open_host(tokenizer, model), sample=sample)


@dataclass
class _CallState:
    """What one call of the host has shown."""

    places: OrderedDict[Tokens, HostText] = field(default_factory=OrderedDict)  # by row, with its padding
    model: Backend | None = None  # opened at the first peek, so that it is the model as it is now


class PresetProcessor:
    """A function of (token ids, logits), for any prompts, batches and beams, and for one call after another."""

    def __init__(self, preset: Preset, host: Host, *, sample: bool = False) -> None:
        if problems := [(name, f"{reason} {_USE_ENGINE}") for name, reason in needs_engine(preset)]:
            raise PresetError(*problems[0], problems[1:])
        if not host.vocabulary.end_ids:
            raise PlaygroundError("tokenizer: it has no end token, with which to end a text. Set its eos_token.")
        self._host, self._vocabulary, self._sample = host, host.vocabulary, sample
        self._preset = preset.replace(ban_strategy="mask", max_tokens=1, overflow="refuse")
        self._warned: set[str] = set()
        blank = {key: Preset.model_fields[key].default for key in _PROMPT_KEYS}
        self._rules = self._compile(self._preset.replace(**blank))
        self._prompter = Prompter(self._rules.preset, self._vocabulary)
        self._leading_to = {} if host.open_model else self._words_of_several_tokens()
        lost = [key for key in self._rules.segments[-1].pipeline.sampler_keys if key not in _HOST_SAMPLERS]
        if lost and not sample:
            self._warn(f"sampling: the host samples, and has no {', '.join(lost)}. Give sample=True to use them.")
        self._calls: WeakKeyDictionary[HostCall, _CallState] = WeakKeyDictionary()
        self._other_loops, self._lock = _CallState(), threading.Lock()

    @property
    def prompt_ids(self) -> list[int]:
        """The preset's own prompt as `generate` gives it to the model: in its template, with the schema or the options
        that it lists, and less a last token that is healed. The first new token then spells that text again."""
        return list(self._own.start.tokens)

    def text(self, new_ids: Iterable[int]) -> str:
        """What the tokens after `prompt_ids` add to the prompt, up to a stop string or the end, as `Result.text`."""
        follower = self._follower(self._own.start.tokens)
        position = follower.start
        for token in takewhile(lambda token: token not in self._vocabulary.end_ids, map(int, new_ids)):
            position = position if position.finish else follower.advance(position, token)
        return position.context.text[len(follower.start.context.text) :]

    def __iter__(self) -> Iterator[PresetProcessor]:
        """llama-cpp-python takes a list of processors."""
        yield self

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        try:
            rows, logits = read_arrays(input_ids, scores)
            call = current_call()
            with self._lock:
                self._steer(rows, logits, self._calls.setdefault(call, _CallState()) if call else self._other_loops)
        except BaseException:
            if isinstance(scores, np.ndarray) and scores.flags.writeable:
                # llama-cpp-python prints the error and samples from these, so the text would go on without its rules.
                scores[...], scores[..., self._vocabulary.end_ids[0]] = -np.inf, 0
            raise
        return as_scores(logits, scores)

    def _steer(self, rows: list[Tokens], logits: Logits, texts: _CallState) -> None:
        """Changes the logits in place."""
        size, width = len(self._vocabulary), logits.shape[1]
        if abs(width - size) > max(_WIDTH_SLACK, size // 10):
            raise PlaygroundError(f"tokenizer: it has {size:,} tokens, and the model {width:,}. Give the model's own.")
        places, peek = self._places(rows, texts), partial(self._peek, texts, len(rows))
        stuck: dict[HostText, DeadEndError] = {}
        for place, row in zip(places, logits, strict=True):
            try:
                steered = place.follower.steer(place, _fitted(row, size), peek, sample=self._sample)
            except DeadEndError as error:
                stuck[place], steered = error, place.follower.only(self._vocabulary.end_ids[0]) + _HOPELESS
            row[:] = _fitted(steered, width)
        going_on = {place.follower for place in places if not place.closed and place not in stuck}
        for place, stop in stuck.items():
            if place.follower not in going_on:
                raise stop
            self._warn(f"{stop.problems[0][0]}: a beam or a sample was ended early, as they left it no token.")

    def _places(self, rows: list[Tokens], texts: _CallState) -> list[HostText]:
        known = texts.places
        found = [known[row[:-1]].after(row[-1]) if row and row[:-1] in known else known.get(row) for row in rows]
        if texts is self._other_loops and all(place is None or place.closed for place in found):
            found = [None] * len(rows)  # a loop would have stopped, so these are new prompts
        prompts = [] if all(found) else self._without_padding(rows)
        new = dict.fromkeys(prompt for prompt, place in zip(prompts, found, strict=False) if not place)
        followers = {prompt: self._follower(prompt) for prompt in new}
        places = {  # equal rows share one
            row: place or HostText(followers[prompts[at]], followers[prompts[at]].start)
            for at, (row, place) in enumerate(zip(rows, found, strict=True))
        }
        for row, place in places.items():
            known[row] = place
            known.move_to_end(row)
        while len(known) > max(_PLACES, 2 * len(rows)):
            known.popitem(last=False)
        return [places[row] for row in rows]

    def _without_padding(self, rows: Sequence[Tokens]) -> list[Tokens]:
        """Where the model's first token also pads, as in GPT-2, one of them may be the prompt's own."""
        padding, vocabulary = self._host.padding(), self._vocabulary
        counts = [sum(1 for _ in takewhile(padding.__contains__, row[:-1])) for row in rows]
        has_bos, prompts = vocabulary.adds_bos or min(counts) == 1, []
        for row, count in zip(rows, counts, strict=True):
            count -= bool(count and has_bos and row[count - 1] == vocabulary.start_id)
            prompts.append(tuple(token for token in row[count:] if 0 <= token < len(vocabulary)))  # less an image's
        return prompts

    def _follower(self, prompt: Tokens) -> Follower:
        is_own = "_own" in vars(self) and prompt == self._own.start.tokens
        program = self._own if is_own else self._after(prompt)
        # Only a run's own `start` counts as coming after the preset's prefill.
        start, notes = program.start if is_own else replace(program.start), list[str]()
        options = program.prompt.options if is_own else []
        if (select := program.segments[-1].select) and not options:
            options = cut_options(select, start.text, (), self._vocabulary)[1]
        follower = Follower(program, start, options, notes)
        for note in notes:
            self._warn(note)
        return follower

    def _after(self, prompt: Tokens) -> Program:
        """The compiled rules, for a prompt that the host has made."""
        vocabulary, prefill = self._vocabulary, self._preset.prefill
        begins = vocabulary.adds_bos and prompt[:1] == (vocabulary.bos_id,)
        whole = Context((), "", 0, 0).extend(prompt, vocabulary.decode(prompt[begins:]))
        program, prompter = copy.copy(self._rules), copy.copy(self._prompter)
        prompter.text, reply = whole.text.removesuffix(prefill), len(prompt)
        while len(vocabulary.decode(prompt[reply:])) < len(whole.text[len(prompter.text) :].encode()):
            reply -= 1
        program.start = replace(whole, reply_token=reply, reply_char=len(prompter.text))
        program.shape = replace(prompter.shape(program.preset), given=len(whole.text))
        if program.segments[-1].take_back(whole.text, prompt, vocabulary)[0]:
            self._warn(
                "token_healing: generate would take back this prompt's last token, and a host cannot, so the text may "
                "differ. End the prompt without a space, or give the host processor.prompt_ids."
            )
        if not all(part in whole.text for part in raw_prompt(self._preset, "").strip().split("\n\n")):
            key = "select.list_in_prompt" if program.segments[-1].select else "schema_in_prompt"
            self._warn(f"{key}: the host's prompt lacks the text that this adds. Give the host processor.prompt_ids.")
        return program

    @cached_property
    def _own(self) -> Program:
        return self._compile(self._preset)

    def _compile(self, preset: Preset) -> Program:
        # The host runs the model, and sees to its context.
        described = SimpleNamespace(
            name=self._host.name, vocabulary=self._vocabulary, context_size=1 << 31, tolerance=0.0, warnings=()
        )
        program = Program(cast(Backend, described), preset)
        for note in program.warnings:
            self._warn(note)
        return program

    def _peek(self, texts: _CallState, batch: int, tokens: Tokens, queries: list[Query]) -> list[Logits]:
        """Without the model, no token is said to follow. The engine then acts as where it has not peeked."""
        size = len(self._vocabulary)
        unknown = np.full(size, -np.inf, dtype=np.float32)
        if self._host.open_model is None:
            for query in queries:
                rule = self._leading_to.get(query.tokens[-1]) or self._rules.segments[-1].constraint or "biases"
                self._warn(
                    f"{rule}: generate would have looked at the model's odds further on here, so its text may differ. "
                    "Give logits_processor the model, as model=."
                )
            return [unknown] * len(queries)
        if texts.model is None:
            texts.model = self._host.open_model()
            texts.model.begin(Plan((), width=batch))
        fitting = [query for query in queries if len(query.tokens) <= texts.model.context_size]
        if fitting:
            texts.model.logits([Query(tokens)])  # so that its cache keeps the text, for this peek and the next
        rows = {query: reply.logits[0] for query, reply in zip(fitting, texts.model.logits(fitting), strict=True)}
        return [_fitted(cast(Logits, rows.get(query, unknown)), size) for query in queries]

    def _words_of_several_tokens(self) -> dict[int, str]:
        """The bias that each of their earlier tokens leads to. Raises for one that can do nothing without a peek."""
        leading_to: dict[int, str] = {}
        for name, rule in self._preset.named("biases"):
            spellings = [each for each in spell(rule, self._vocabulary) if each.whole]
            if rule.bias > 0 and spellings and not any(all(each.weights) for each in spellings):
                raise PresetError(
                    name,
                    "its word has several tokens, so promoting it takes a look at the model's odds further on. Give "
                    "logits_processor the model, as model=, or use shape: flat, which moves other words too.",
                )
            for tokens, weights, _, _ in spellings:
                leading_to |= {token: name for token, weight in zip(tokens, weights, strict=True) if not weight}
        return leading_to

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, stacklevel=2)


def _fitted(row: Logits, size: int) -> Logits:
    """A copy of this length. A model often has more logits than its tokenizer has tokens, and sometimes fewer."""
    fitted = np.full(size, -np.inf, dtype=np.float32)
    fitted[: len(row)] = row[:size]
    return fitted

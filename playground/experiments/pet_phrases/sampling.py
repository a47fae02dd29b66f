"""Has a model write under many prompts, in batches, and says which prompts and settings."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from backends import Backend
from playground.engine.compiling.second_models import Roles
from playground.engine.events import DoneEvent, StepEvent
from playground.engine.generation import Generation
from playground.engine.run import Run
from playground.engine.scheduler import drive
from playground.errors import PlaygroundError, PresetError
from playground.experiments.batches import BATCH_RUNS, BatchRoom, row_seed
from playground.experiments.pet_phrases.ranking import SEVERAL
from playground.preset.files import read_utf8
from playground.preset.run_limits import Limit
from playground.preset.schema import CONSTRAINTS, Preset
from playground.preset.syntax import parse
from playground.progress import GiveWay, Reporting, RunProgress, SoFar
from playground.runs.result import Result

MAX_TOKENS_IN_ALL = 1_000_000
MAX_SEEDS = 100
PROMPTS = Limit(1_000, "prompts")
PROMPT_TEXT = Limit(2_000_000, "characters")  # of all together
MAX_TOKENS = 128
SAMPLING = {"temperature": 0.8, "min_p": 0.05}
_HELD_BACK = SEVERAL + 1  # one in this many of the user's prompts
_NOT_FREE_WRITING = ("prompt", "history", "prefill", "prefill_ids", "exact_ids", "script", *CONSTRAINTS)


def built_in(kind: Literal["search", "fresh"], settings: Preset) -> list[str]:
    """Requests if the settings are for a chat, and otherwise openings to go on from."""
    return [request if settings.prompt_format == "chat" else opening for request, opening in _built_in()[kind]]


def check_prompts(prompts: Sequence[str]) -> list[str]:
    """The different ones, without blank ones. Raises for none, or for too many."""
    if isinstance(prompts, str) or not all(isinstance(prompt, str) for prompt in prompts):
        raise PresetError("prompts", "give a list of texts.")
    PROMPTS.check("prompts", len(prompts))
    PROMPT_TEXT.check("prompts", sum(map(len, prompts)))
    if different := list(dict.fromkeys(filter(str.strip, prompts))):
        return different
    raise PresetError("prompts", "there are no prompts. Give one on each line.")


def hold_back(prompts: Sequence[str]) -> tuple[list[str], list[str]]:
    """The user's prompts as those to search under, and those kept fresh for the before-and-after."""
    prompts = check_prompts(prompts)
    if len(prompts) < _HELD_BACK:
        raise PresetError(
            "prompts",
            f"give at least {_HELD_BACK} different ones, and ideally 30 or more. A phrase must appear under "
            f"{SEVERAL}, and some are held back to try the bans on.",
        )
    fresh = prompts[_HELD_BACK - 1 :: _HELD_BACK]
    return [prompt for prompt in prompts if prompt not in fresh], fresh


def free_writing(preset: Preset | None, model: Backend) -> tuple[Preset, list[str]]:
    """The preset without its text and constraint, with defaults that suit a search, and a warning if it lost a rule."""
    if not isinstance(preset, Preset | None):
        raise PresetError("preset", "it is not a Preset. Use load_preset(...) for a file.")
    preset = preset or Preset()
    chat = "chat" if model.vocabulary.chat_template else "raw"
    defaults = {"max_tokens": MAX_TOKENS, "sampling": SAMPLING, "prompt_format": chat}
    kept = {key: getattr(preset, key) for key in preset.model_fields_set if key not in _NOT_FREE_WRITING}
    dropped = [*preset.constraints, *(["script"] if preset.script else [])]
    return Preset(**defaults | kept), [f"{key}: it was left out, so that the model writes freely." for key in dropped]


@cache
def _built_in() -> Any:
    return parse(read_utf8(Path(__file__).with_name("prompts.yaml")))


@dataclass(frozen=True)
class Variant:
    """One way to run each prompt. Variants with the same `shift` roll the same dice."""

    preset: Preset
    shift: int = 0


class Sampler:
    """Runs each prompt `seeds` times under every variant. A prompt's variants are in one batch, and share its work.

    The prompts must all differ, since each has the seeds that an experiment would give a row with that one cell.
    """

    def __init__(
        self,
        model: Backend,
        prompts: Sequence[str],
        variants: Sequence[Variant],
        seeds: int,
        cancel: threading.Event | None,
        models: Roles | None,
    ) -> None:
        self.planned = len(prompts) * seeds
        self.warnings: dict[str, None] = {}
        self._model, self._variants, self._models = model, variants, models
        self._cancel = cancel or threading.Event()
        self._prompts = prompts
        self._next = self._reported = 0
        self._length = max(1, variants[0].preset.max_tokens)
        if self.planned * len(variants) * self._length > MAX_TOKENS_IN_ALL:
            raise PlaygroundError(
                f"{self.planned * len(variants):,} texts of {self._length:,} tokens are over the limit of "
                f"{MAX_TOKENS_IN_ALL:,} tokens in all. Use fewer prompts or seeds, or lower max_tokens."
            )

    def write(
        self, keep: Callable[[tuple[Result, ...]], object], so_far: Callable[[], object] | None = None
    ) -> Reporting[None]:
        """`keep` gets a result of each variant, for each prompt. After Stop they may be `cancelled`, with some text.

        Ctrl-C, or a failure after the first batch, ends it without losing the earlier batches.
        """
        while self._next < self.planned and not self._cancel.is_set():
            is_first = not self._next
            try:
                yield from self._write_batch(keep)
                if so_far and self._next < self.planned:
                    yield SoFar(so_far)
                if self._next < self.planned:
                    yield GiveWay()
            except KeyboardInterrupt:
                return
            except PlaygroundError as error:
                if is_first:
                    raise
                self.warnings[f"It ended early. {error}"] = None
                return

    def _write_batch(self, keep: Callable[[tuple[Result, ...]], object]) -> Reporting[None]:
        before = self._next * len(self._variants)
        sides = [side for run in self._gather() for side in run.generations(traced=False)]
        done: dict[Generation, Result] = {}
        shares = dict.fromkeys(sides, 0.0)  # of each text's length. A batch's texts end together, which is too coarse.
        for side, event in drive(sides, self._cancel) if sides else ():
            if isinstance(event, StepEvent):
                shares[side] = min(1.0, event.position / self._length)
            elif isinstance(event, DoneEvent):
                done[side], shares[side] = event.result, 1.0
                self.warnings |= dict.fromkeys(event.result.warnings)
            if (count := before + int(sum(shares.values()))) > self._reported and not self._cancel.is_set():
                self._reported = count
                yield RunProgress(count, self.planned * len(self._variants))
        for at in range(0, len(sides), len(self._variants)):
            keep(tuple(done[side] for side in sides[at : at + len(self._variants)]))

    def _gather(self) -> list[Run]:
        """The runs of as many of the next prompts as gain from running together."""
        runs: list[Run] = []
        room = BatchRoom(self._model)
        while self._next < self.planned and len(runs) + len(self._variants) <= BATCH_RUNS:
            if (own := self._compile(self._next)) and not room.admits(own):
                break
            runs += own
            self._next += 1
        return runs

    def _compile(self, index: int) -> list[Run]:
        """Nothing for a prompt that this model cannot take."""
        lap, at = divmod(index, len(self._prompts))
        prompt = self._prompts[at]
        try:
            return [
                Run.compile(
                    self._model,
                    each.preset.replace(prompt=prompt),
                    seed=((each.preset.seed or 0) + each.shift + row_seed([prompt]) + lap) % 2**64,
                    models=self._models,
                )
                for each in self._variants
            ]
        except PresetError as error:
            place, message = error.problems[0]
            if place != "prompt":
                raise
            self.warnings[f"The prompt that begins {prompt[:30]!r} was left out: {message}"] = None
            return []


def check_count(place: str, count: int, most: int) -> None:
    if not 1 <= count <= most:
        raise PresetError(place, f"{count} is out of range. Give a whole number from 1 to {most:,}.")

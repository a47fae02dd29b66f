"""The preset: everything that decides a run, as pure data."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, TypeAdapter, ValidationError, field_validator, model_validator

from playground.errors import PresetError
from playground.preset.base import Filled, Part, TokenId, explain, slider
from playground.preset.json_schemas import SchemaOrClass
from playground.preset.limits import (
    MAX_ATTEMPTS,
    MAX_BYTES,
    MAX_PARTICLES,
    MAX_PLAIN_TEXTS,
    MAX_PYTHON_RULES,
    MAX_RULES,
    MAX_TRACE_TOP_K,
    check_data,
    check_rule_count,
)
from playground.preset.patterns import one_preset
from playground.preset.rules import Ban, Bias, NegativePrompt, Plugin, Select, Tools
from playground.preset.sampling import Sampling

VERSION = 1
RULE_LISTS = ("biases", "bans", "negative_prompts", "plugins")
CONSTRAINTS = ("select", "regex", "json_schema", "grammar", "tools")
_SET_ELSEWHERE = {
    "messages": "Use history and prompt.",
    "tools": "Use the preset's own tools.",
    "enable_thinking": "Use the preset's own thinking.",
    **dict.fromkeys(["now", "strftime_now"], "Use template_date."),
    **dict.fromkeys(["add_generation_prompt", "self"], "Leave it out."),
}

Texts = Annotated[list[Filled], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Message(Part):
    """One earlier turn of a chat."""

    role: Literal["system", "user", "assistant", "tool"]
    """Who wrote it."""
    content: str = ""
    """What they wrote."""
    name: str = ""
    """The speaker's name, or the function's for a tool's result. Only some templates show it to the model."""
    reasoning: str = ""
    """What the assistant thought first. Most templates show the model only the thoughts since the user's last turn."""
    tool_calls: list[dict[str, JsonValue]] = []
    """The calls that the assistant made, each as `{name, arguments}` with an optional `id`."""
    tool_call_id: str = ""
    """The call that a tool's result answers."""


class PlainText(Part):
    """A stretch of a raw prompt that is only text, whatever it spells."""

    start: int = Field(ge=0, le=MAX_BYTES)
    """How many characters come before it."""
    text: Filled
    """The stretch itself. It counts only where a prompt, a prefill or a feed has this text at `start`."""


class Lookahead(Part):
    """The reach of `ban_strategy: lookahead`."""

    branches: int = Field(default=8, ge=2, le=32, json_schema_extra=slider(2, 32, 1))
    """How many variations to try."""
    tokens: int = Field(default=10, ge=0, le=256, json_schema_extra=slider(0, 64, 1))
    """How far before the match they begin."""


class Steering(Part):
    """The keys that a preset and a script entry share."""

    max_tokens: int = Field(default=64, ge=0, json_schema_extra=slider(0, 1024, 1))
    """The most tokens to write. Rewound ones do not count."""
    stop: Texts = []
    """Texts that end the output. They are not part of it."""
    ignore_eos: bool = False
    """Forbid the model's end-of-text tokens."""
    token_healing: Literal["auto"] | bool = "auto"
    """Take back the prompt's last token and let the model write it again, perhaps as part of a longer one. auto does
    so when the text ends in a space."""
    sampling: Sampling = Sampling()
    """Temperature, cuts and penalties."""
    biases: list[Bias] = Field(default=[], max_length=MAX_RULES)
    """Numbers added to the logits of words, phrases or tokens."""
    bans: list[Ban] = Field(default=[], max_length=MAX_RULES)
    """Text that must not appear."""
    ban_strategy: Literal["rewind", "mask", "lookahead"] = "rewind"
    """rewind goes back to where a match began; mask forbids only its last token; lookahead also rewrites the
    lead-up."""
    lookahead: Lookahead = Lookahead()
    """The reach of the lookahead strategy."""
    conditioning: Literal["local", "exact", "particles"] = "local"
    """How hard bans and the constraint are met. local chooses a token at a time. exact and particles weigh whole texts,
    so that one which starts well and must end badly is not favoured."""
    particles: int = Field(default=8, ge=1, le=MAX_PARTICLES, json_schema_extra=slider(2, 64, 1))
    """How many texts `conditioning: particles` grows at once."""
    max_attempts: int = Field(default=200, ge=1, le=MAX_ATTEMPTS)
    """After this many refused attempts, `conditioning: exact` ends the run as `dead_end`."""
    negative_prompts: list[NegativePrompt] = Field(default=[], max_length=MAX_RULES)
    """Prompts to steer away from."""
    guidance_min_p: float = Field(default=0.0, ge=0, le=1, json_schema_extra=slider(0, 0.5, 0.01))
    """Keeps negative prompts from promoting junk: drops tokens that, without them, fall under this share of the best
    token's probability."""
    plugins: list[Plugin] = Field(default=[], max_length=MAX_PYTHON_RULES)
    """Rules from installed Python packages. They act after the biases."""
    select: Select | None = None
    """Options to choose from."""
    regex: Filled | None = None
    """A regular expression that the whole output must match."""
    json_schema: SchemaOrClass | None = None
    """A JSON Schema that the output must satisfy. In Python it can be a pydantic class. Beside tools whose choice is
    auto, it is for an answer that calls none."""
    grammar: Filled | None = None
    """A GBNF or Lark grammar that the output must follow."""
    tools: Tools | None = None
    """Functions that the output must or may call."""

    @property
    def constraints(self) -> list[str]:
        """The constraint keys that are on. A valid preset has at most one. A schema beside tools is part of them."""
        values = {key: getattr(self, key) for key in CONSTRAINTS}
        keys = [key for key, value in values.items() if value is not None and getattr(value, "enabled", True)]
        return ["tools"] if keys == ["json_schema", "tools"] else keys

    def named(self, key: str, prefix: str = "") -> list[tuple[str, Any]]:
        """The rules of one list that are on, each with its place in the preset."""
        return [(f"{prefix}{key}[{index}]", rule) for index, rule in enumerate(getattr(self, key)) if rule.enabled]

    @classmethod
    def suggest(cls, key: str) -> str:
        if key == "rules":
            return "Python rules are not part of a preset: give them to generate(..., rules=[...])."
        return "It belongs under 'sampling'." if key in Sampling.model_fields else super().suggest(key)

    @field_validator("token_healing", mode="before")
    @classmethod
    def _read_healing(cls, value: Any) -> Any:
        try:
            return value if value == "auto" else TypeAdapter(bool).validate_python(value)
        except ValidationError:
            raise ValueError(f"it should be auto, true or false, not {value!r}.") from None

    @model_validator(mode="after")
    def _check_constraints(self) -> Self:
        if len(self.constraints) > 1:
            raise ValueError(f"{' and '.join(self.constraints)} cannot be used together. Keep one of them.")
        return self


class Entry(Steering):
    """One part of a script: feed some text, then generate with these keys stacked on the preset's."""

    feed: str = ""
    """Text written into the output before this entry generates."""
    name: str = ""
    """The key under which the result captures what this entry generates."""
    enabled: bool = True
    """Off skips the entry."""


class Preset(Steering):
    """Every key is optional, and a key left out is off."""

    version: int = Field(default=VERSION, ge=1)
    """The preset format."""
    name: str = ""
    """The title shown in the gallery."""
    description: str = ""
    """A line or two on what it does."""
    model: str = ""
    """The model that it was made with. Only a hint: opening a preset loads nothing."""
    prompt_format: Literal["raw", "chat"] = "raw"
    """raw continues the prompt; chat puts it into the model's template, with system, history and prefill."""
    system: str = ""
    """The system message of a chat."""
    memory: str = ""
    """Text that the model always sees, however much is trimmed. It goes before a raw prompt, with a blank line after it
    unless it ends in white space, and at the end of a chat's system message."""
    history: list[Message] = []
    """The earlier turns of a chat."""
    prompt: str = ""
    """The text to continue, or the user's turn of a chat. Left empty, a user's turn that ends `history` is that."""
    skip_empty_prompt: bool = False
    """In a chat, make no turn of an empty prompt. The model then begins a new reply right after `history`."""
    prefill: str = ""
    """The start of the reply."""
    prefill_ids: list[TokenId] = []
    """The start of the reply as exact tokens, after `prefill`. Give a run's `token_ids` to continue it."""
    exact_ids: list[TokenId] = []
    """The tokens with which the prompt and prefill end, where the tokenizer would cut that text otherwise. The page
    uses this to give the model its own earlier tokens back."""
    plain_text: list[PlainText] = Field(default=[], max_length=MAX_PLAIN_TEXTS)
    """The parts of a raw prompt or a feed in which a control token's name is not read as that token. Filling a
    `{{column}}` lists its cell here. A chat's messages are always plain text."""
    add_bos: bool = True
    """Put the model's beginning-of-text token before the prompt, if the model expects one. With this off, and
    `exact_ids` that spell the whole prompt, the model sees exactly those tokens."""
    overflow: Literal["refuse", "trim"] = "refuse"
    """For a text that outgrows the model's context. refuse rejects such a prompt, and ends a run that fills the
    context. trim hides the oldest paragraphs or turns from the model, and goes on. Left out, it is refuse, except for
    the text that you write in the page."""
    schema_in_prompt: bool = False
    """Show the model the JSON Schema, with its descriptions. The grammar alone tells it nothing."""
    thinking: bool = False
    """Let a reasoning model think first. This sets its template's switch, and a constraint waits for the answer."""
    max_thinking_tokens: int | None = Field(default=None, ge=0)
    """Close the model's thought after this many tokens. They also count towards `max_tokens`."""
    answer_only: bool = False
    """Apply bans and biases to the answer only, and leave the model's thought alone."""
    template_variables: dict[str, JsonValue] = {}
    """Values for the chat template, such as `reasoning_effort: high`."""
    template_date: str = ""
    """The date that the chat template is given as today's, such as 2026-01-31 or 2026-01-31T09:30. Left out, it is
    the present, which the result's preset then records."""
    seed: int | None = Field(default=None, ge=0, lt=2**64)
    """The same seed gives the same text. Left out, one is drawn and reported."""
    max_rewinds: int = Field(default=1000, ge=0)
    """After this many rewinds, the next hard match ends the run as `dead_end`."""
    trace_top_k: int = Field(default=10, ge=0, le=MAX_TRACE_TOP_K, json_schema_extra=slider(1, MAX_TRACE_TOP_K, 1))
    """How many of each stage's best tokens the trace keeps."""
    watch: Texts = Field(default=[], max_length=MAX_TRACE_TOP_K)
    """Words kept among every step's candidates."""
    script: list[Entry] = Field(default=[], max_length=MAX_RULES)
    """Parts that feed text and generate in turn."""

    def __init__(self, /, **keys: Any) -> None:
        parts = [keys, *keys["script"]] if isinstance(keys.get("script"), list) else [keys]
        lists = (part.get(key) for part in parts if isinstance(part, dict) for key in RULE_LISTS)
        check_rule_count(sum(len(each) for each in lists if isinstance(each, list)))
        check_data(keys)
        try:
            with one_preset():
                super().__init__(**keys)
        except ValidationError as error:
            raise explain(error) from None

    @classmethod
    def from_dict(cls, data: object) -> Preset:
        """From parsed YAML or JSON. Raises `PresetError` with every fault that it finds."""
        if not isinstance(data, dict):
            raise PresetError(
                "", "This is not a preset. A preset is a mapping of keys to values, such as `prompt: Hello`."
            )
        return cls(**{str(key): value for key, value in data.items()})

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        version = str(data.get("version")) if isinstance(data, dict) else ""
        if version.isdecimal() and float(version) > VERSION:  # before the keys, which a later format may add to
            raise PresetError(
                "version",
                f"this preset is format {version}, and {VERSION} is the latest known. Update Logit Playground.",
            )
        return data

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data, without the keys that have their default. What the preset is about comes first."""
        data = self.model_dump(mode="json", exclude_defaults=True)
        for entry, written in zip(self.script, data.get("script", []), strict=True):
            # In an entry a default is not "off": it overrides the preset's value.
            written.update(entry.model_dump(mode="json", exclude_unset=True))
        order = [key for key in Preset.model_fields if key not in Steering.model_fields and key != "script"]
        return {"version": VERSION} | {key: data.pop(key) for key in order if key in data} | data

    @property
    def roles(self) -> list[str]:
        """Those of the second models that its negative prompts name."""
        parts = [self, *(entry for _, entry in self.named("script"))]
        return list(
            dict.fromkeys(rule.model for part in parts for _, rule in part.named("negative_prompts") if rule.model)
        )

    def replace(self, **keys: Any) -> Preset:
        """A copy with some keys changed."""
        kept = {key: getattr(self, key) for key in self.model_fields_set - keys.keys()}
        rules = {key: list(kept.pop(key)) for key in RULE_LISTS if key in kept}  # long, and checked already
        copy = Preset(**kept | keys).model_copy(update=rules)
        check_rule_count(copy._rule_count())
        return copy

    def fill(self, row: Mapping[str, Any]) -> Preset:
        """A copy with the row's cell in the place of each `{{column}}`, as an experiment runs it.

        A cell stays text, whatever it spells. A column that is in use and that the row lacks raises `PresetError`.
        """
        from playground.preset.cells import filled  # which is built on this class

        return filled(self, row)

    @field_validator("template_date")
    @classmethod
    def _check_date(cls, text: str) -> str:
        try:
            if text:
                datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(f"{text[:60]!r} is not a date. Write the year first, as in 2026-01-31.") from None
        return text

    @field_validator("template_variables")
    @classmethod
    def _check_variables(cls, variables: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in variables.keys() & _SET_ELSEWHERE.keys():
            raise ValueError(f"{name} cannot be set here. {_SET_ELSEWHERE[name]}")
        return variables

    def _rule_count(self) -> int:
        return sum(len(getattr(part, key)) for part in (self, *self.script) for key in RULE_LISTS)

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if (count := self._rule_count()) > MAX_RULES:
            raise ValueError(f"{count:,} rules are over the limit of {MAX_RULES:,}. Leave some out.")
        names = [entry.name for entry in self.script if entry.name and entry.enabled]
        if len(set(names)) < len(names):
            raise ValueError("script: two entries have the same name, so one capture would be lost. Rename one.")
        return self

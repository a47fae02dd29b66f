"""The rules of a preset: biases, bans, negative prompts, plugins, select and tools."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from playground.preset.base import Filled, Part, Pattern, Rule, Strength, TokenId, slider, suggest
from playground.preset.limits import MAX_GROUP, MAX_MAGNITUDE, MAX_OPTIONS, MAX_ROLE
from playground.preset.patterns import matches_only_empty

Shape = Literal["flat", "first", "last", "ramp", "rarity"]
Method = Literal["likelihood", "mean", "pmi", "greedy", "beam"]
Offset = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]

_GAP = re.compile(r"\.\.\.|…")
_FIRST_TO_LAST_WORD = re.compile(r"(?s)[^\W_].*[^\W_]")


def split_at_gaps(phrase: str) -> list[str]:
    """The parts of a wildcard ban around each `...`. Dots are a gap only if a word comes before and after them."""
    if not (words := _FIRST_TO_LAST_WORD.search(phrase)):
        return [phrase]
    parts = [part.strip() for part in _GAP.split(words[0]) if part.strip()]
    parts[0] = phrase[: words.start()] + parts[0]
    parts[-1] += phrase[words.end() :]
    return parts


def _require_one(rule: Rule, *keys: str) -> None:
    given = [key for key in keys if getattr(rule, key) is not None]
    if len(given) != 1:
        raise ValueError(f"give exactly one of {', '.join(keys)}; this rule has {' and '.join(given) or 'none'}.")


class When(Part):
    """The conditions under which a bias applies."""

    after: Pattern | None = None
    """A regex that the text so far must match. End it with $ to mean "right after"."""
    candidates: list[Filled] = []
    """The bias is scaled by the share of these words that are among the model's own top k."""
    unless: list[Filled] = []
    """The share of these words in the top k is taken off that scale."""
    top_k: int = Field(default=40, ge=1, le=10_000)
    """How many of the model's best tokens count as evidence."""


class Bias(Rule):
    """Adds a number to the logits of a word, a phrase or some tokens."""

    text: Filled | None = None
    """A word or phrase. It stands for its spellings: with and without a space; lower, capitalised and title case.
    A special token's name stands for that token."""
    ids: list[TokenId] | None = Field(default=None, min_length=1)
    """Token ids, each biased on its own."""
    sequence: list[TokenId] | None = Field(default=None, min_length=1)
    """Token ids that form one phrase."""
    bias: Strength
    """Added to the logit: +2.3 makes the odds ten times higher, and -inf rules the token out."""
    shape: Shape | None = None
    """Which of a phrase's tokens get how much. Without one, a text is biased whole, and other text that begins alike
    is left alone; a sequence is flat for a positive bias and ramp for a negative one."""
    exact: bool = False
    """Take the text just as typed, and anywhere, even inside a word."""
    times: int | None = Field(default=None, ge=1)
    """Stop once the output holds the phrase this many times."""
    when: When | None = None
    """Apply only in some contexts."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_one(self, "text", "ids", "sequence")
        return self


class Ban(Rule):
    """Keeps some text out of the output. A bare string is short for `{text: ...}`."""

    text: str | None = None
    """A word or phrase. Case, Unicode form, curly quotes, white space, emphasis and escapes make no difference."""
    regex: Pattern | None = None
    """A regular expression. It also sees through emphasis and JSON's escapes, and ^ is the start of the answer."""
    repeat: int | None = Field(default=None, ge=1, le=100)
    """Ban any run of this many words that the output already holds."""
    match: Literal["word", "substring"] = "word"
    """Whole words only, or inside longer words too."""
    case_sensitive: bool = False
    """Match only the case that was typed."""
    wildcards: bool = False
    """Read * as the rest of a word, and ... between words as up to eight words within a sentence."""
    penalty: float | None = Field(default=None, gt=0, le=MAX_MAGNITUDE)
    """Make the ban soft: subtract this much from the phrase's first token, and let it stand if it still wins."""
    group: str = Field(default="", max_length=MAX_GROUP)
    """The page folds the bans of one group under this name, with one switch for them all."""

    @property
    def gaps(self) -> int:
        """How many `...` in it are wildcards."""
        return len(split_at_gaps(self.text or "")) - 1 if self.wildcards else 0

    @property
    def uses_wildcards(self) -> bool:
        """Whether it matches more than one fixed phrase because of them."""
        return self.wildcards and ("*" in (self.text or "") or self.gaps > 0)

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"text": data} if type(data) in (str, int, float) else data

    @model_serializer(mode="wrap")
    def _to_shorthand(self, write: SerializerFunctionWrapHandler) -> Any:
        data = write(self)
        return data["text"] if data.keys() == {"text"} else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_one(self, "text", "regex", "repeat")
        if self.text is None and (self.wildcards or self.case_sensitive or self.match != "word"):
            raise ValueError(
                "match, case_sensitive and wildcards apply only to text bans. In a regex, (?i) ignores case."
            )
        if self.text is not None and self.text.isascii() and not self.text.strip():
            raise ValueError("the ban is blank. Type a phrase, or use regex to ban white space.")
        if self.regex is not None and matches_only_empty(self.regex):
            raise ValueError("this regex matches nothing but the empty text. Make it match some characters.")
        return self


class NegativePrompt(Rule):
    """Steers the output away from, or towards, what the model would write after another prompt."""

    text: str = ""
    """What you want less of, or with a scale below 1, more of."""
    scale: float = Field(default=1.5, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE, json_schema_extra=slider(-3, 5, 0.1))
    """1 is off. Above 1 pushes away from the text; below 1 pulls towards it."""
    mode: Literal["prepend", "replace", "system", "last_token", "same"] = "prepend"
    """Where the text goes: before the prompt, in its place, or as the system message. last_token needs no text, and
    nor does same, which gives a second model the prompt itself."""
    model: str = ""
    """A role, such as `small`, for a second model that reads it. You choose that model when you run the preset."""

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return {"text": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.text and self.mode == "prepend":
            other = "same" if self.model else "last_token"
            raise ValueError(f"the text is empty. Type what you want less or more of, or use mode: {other}.")
        if not re.fullmatch(rf"[\w-]{{0,{MAX_ROLE}}}", self.model):
            raise ValueError(
                f"model names a role, not a model to load. Give one word of up to {MAX_ROLE} letters, like small."
            )
        if self.mode == "same" and (self.text or not self.model):
            raise ValueError("mode: same takes a second model, as in `model: small`, and no text.")
        return self


class Plugin(Rule):
    """A rule that an installed Python package offers."""

    name: Filled
    """The name under which the package offers it."""
    settings: dict[str, JsonValue] = {}
    """The rule's own settings."""


class Select(Rule):
    """Makes the output one of a list of options."""

    options: list[str] = Field(min_length=1, max_length=MAX_OPTIONS)
    """The texts to choose from."""
    method: Method = "likelihood"
    """likelihood sums an option's log-probabilities, mean averages them, pmi discounts options that are likely
    anyway, greedy takes one best token at a time, and beam follows several."""
    domain: str = ""
    """For pmi: the neutral prompt that tells how likely an option is anyway."""
    end: str = ""
    """Text scored and written after each option, such as a full stop or the model's end token."""
    separator: str = "auto"
    """Text before each option. auto puts a space where a person would."""
    beams: int = Field(default=4, ge=1, le=MAX_OPTIONS)
    """For beam: how many paths to follow."""
    list_in_prompt: bool = False
    """Show the model the options, which often helps more than any scoring rule."""
    offsets: dict[str, Offset] = Field(default={}, max_length=MAX_OPTIONS)
    """A number to add to an option's score, by the option's text, such as `{"good": -1.5}`. Calibration fits these
    to labelled rows."""

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: list[str]) -> list[str]:
        if "" in options:
            raise ValueError(f"option {options.index('') + 1} is empty. Type some text, or remove it.")
        return options


class Tools(Rule):
    """Makes the output a call to one of some functions."""

    functions: list[dict[str, JsonValue]] = Field(min_length=1, max_length=MAX_OPTIONS)
    """OpenAI function definitions, bare or inside `{type: function, function: ...}`."""
    format: Literal["auto", "json", "hermes", "functionary-v1", "functionary-v2"] = "auto"
    """How a call is written. auto is the syntax that the model's own chat template writes, or else json."""
    choice: Filled = "required"
    """auto allows prose, required demands a call, and a function's name demands a call to it."""
    parallel: bool = True
    """Allow several calls in a row, if the format has that. Off ends the reply after one."""

    @property
    def definitions(self) -> dict[str, dict[str, Any]]:
        """The bare definitions, by name."""
        return {definition["name"]: definition for definition in map(_bare, self.functions)}

    @model_serializer(mode="wrap")
    def _keep_format(self, write: SerializerFunctionWrapHandler) -> Any:
        """A format that was chosen is kept, so that it wins over that of a preset under this one."""
        return write(self) | ({"format": self.format} if "format" in self.model_fields_set else {})

    @field_validator("functions")
    @classmethod
    def _check_functions(cls, functions: list[dict[str, Any]]) -> list[dict[str, Any]]:
        names: set[str] = set()
        for number, definition in enumerate(map(_bare, functions), 1):
            name = definition.get("name")
            if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
                raise ValueError(f"function {number} needs a name made of letters, digits, dots, dashes and _.")
            if name in names:
                raise ValueError(f"two functions are called {name}. Rename one.")
            parameters = definition.get("parameters") or {}
            if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
                raise ValueError(f"the parameters of {name} must be a JSON Schema of type object.")
            names.add(name)
        return functions

    @model_validator(mode="after")
    def _check(self) -> Self:
        choices = ["auto", "required", *self.definitions]
        if self.choice not in choices:
            raise ValueError(f"choice {self.choice!r} names no function. {suggest(self.choice, choices)}")
        if self.format == "functionary-v2" and "all" in choices:
            raise ValueError("functionary-v2 reserves the name 'all' for plain text. Rename that function.")
        return self


def _bare(function: dict[str, Any]) -> dict[str, Any]:
    inner = function.get("function")
    return inner if isinstance(inner, dict) else function

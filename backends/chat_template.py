"""A model's chat template. It comes from a downloaded file, so it runs in Jinja's sandbox."""

import json
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from backends.errors import PlaygroundError, first_line

# transformers' own tag marks what the assistant wrote, for training. It renders its body unchanged.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


@dataclass(frozen=True)
class ChatTemplate:
    """Turns a conversation into the text that the model was trained on."""

    source: str
    token_texts: Mapping[str, str] = field(default_factory=dict)  # bos_token, eos_token, ...
    tool_source: str = ""  # the template named tool_use, which some models have for a chat with tools

    @property
    def every_source(self) -> str:
        """For finding out what it mentions."""
        return f"{self.source}\n{self.tool_source}"

    @property
    def reads_date(self) -> bool:
        """Whether what it writes can depend on `now`."""
        return "strftime_now" in self.every_source

    def render(self, messages: Sequence[Mapping[str, Any]], *, now: datetime | None = None, **variables: Any) -> str:
        """The conversation, up to where the assistant's reply begins. The template takes `now` for the present."""
        given = {"add_generation_prompt": True, "strftime_now": (now or datetime.now()).strftime, **self.token_texts}
        try:
            template = _compile(self.tool_source if self.tool_source and variables.get("tools") else self.source)
            return template.render(given | deepcopy({"messages": messages, **variables}))
        except Exception as error:  # a template can raise anything that Python can
            raise PlaygroundError(
                f"prompt_format: the model's chat template failed: {first_line(error)}. "
                "Change the messages, use prompt_format: raw, or load the model with another chat_template."
            ) from error


@lru_cache(maxsize=128)
def _compile(source: str) -> Template:
    jinja = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = _to_json
    jinja.globals["raise_exception"] = _refuse
    return jinja.from_string(
        _GENERATION_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], source)
    )


class _Sandbox(ImmutableSandboxedEnvironment):
    """Some templates keep a queue in a list. What they are given is a copy, so that changes nothing of ours."""

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return (type(obj) is list and attr in ("append", "pop")) or super().is_safe_attribute(obj, attr, value)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter sorts keys and escapes HTML, which no model was trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, default=list, **options)  # `map` gives a generator


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)

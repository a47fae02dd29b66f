"""OpenAI's requests and replies, as far as this server reads and writes them."""

from typing import Annotated, Any, Literal

from fastapi import Body
from pydantic import BaseModel, PlainValidator


class _SharedFields(BaseModel):
    model: str | None = None
    max_tokens: int | None = None
    n: int | None = None
    seed: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    logit_bias: dict[str, Any] | None = None
    response_format: dict[str, Any] | None = None
    stop: str | list[str] | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None


class CompletionRequest(_SharedFields):
    """A prompt to continue. Any key of a Preset, or of its Sampling, may be added."""

    prompt: str | list[str] | list[int] | list[list[int]]
    echo: bool | None = None
    logprobs: int | None = None


class ChatRequest(_SharedFields):
    """A conversation to answer. Any key of a Preset, or of its Sampling, may be added."""

    messages: list[dict[str, Any]]
    max_completion_tokens: int | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    tools: list[dict[str, Any]] | dict[str, Any] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    continue_final_message: bool | None = None
    reasoning_effort: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None


# The classes describe the usual request and do not validate it. Front ends send many other names and forms, which
# `parse_request` reads as the importers do.
CompletionBody = Annotated[dict[str, Any], Body(), PlainValidator(dict, json_schema_input_type=CompletionRequest)]
ChatBody = Annotated[dict[str, Any], Body(), PlainValidator(dict, json_schema_input_type=ChatRequest)]


class OpenAIReply(BaseModel):
    """OpenAI's completion, chat completion or chunk, with the run's `seed` and `warnings` added at its end."""

    id: str
    object: str
    created: int
    model: str
    choices: list[dict[str, Any]]
    usage: dict[str, int] | None = None
    seed: int | None = None
    warnings: list[str] | None = None


class Model(BaseModel):
    """A model or a preset. `owned_by` is operator, saved or gallery."""

    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str


class OpenAIModels(BaseModel):
    """The default model is first."""

    object: Literal["list"] = "list"
    data: list[Model]

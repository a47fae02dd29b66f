"""The call formats that have a name. To add one, add it here and to the schema's `Tools.format`."""

from dataclasses import dataclass

from playground.steering.tools.syntax import NAME, Syntax


@dataclass(frozen=True)
class Format:
    """A call is opening + name + middle + JSON arguments + closing.

    A marker such as `<tool_call>` is one special token where the model has that, and plain text otherwise.
    """

    opening: str
    middle: str
    closing: str = ""
    between: str | None = None  # joins calls in a row; None allows only one
    ending: str = ""  # ends the reply
    prose: str = ""  # opens an answer in words
    trigger: str = ""  # the start of `opening` that turns prose into a call; without one, a reply is one or the other

    def write(self, name: str, arguments: str) -> str:
        return self.opening + name + self.middle + arguments + self.closing

    @property
    def syntax(self) -> Syntax:
        """The same in the terms that a template's own syntax has."""
        head = self.opening + NAME + self.middle
        return Syntax(
            heads=(head,),
            later_head=None if self.between is None else self.between + head,
            closing=self.closing,
            farewell=self.ending,
            lead=self.prose and self.opening + self.prose,
            tail=self.ending,
            trigger=self.trigger,
            example=self.write("NAME", '{"PARAMETER": VALUE}'),
        )


FORMATS = {
    "json": Format('{"name": "', '", "arguments": ', "}"),
    "hermes": Format(
        '<tool_call>\n{"name": "', '", "arguments": ', "}\n</tool_call>", between="\n", trigger="<tool_call>"
    ),
    "functionary-v1": Format(
        "<|START_OF_FUNCTION_CALL|>", ":\n", "<|END_OF_FUNCTION_CALL|>", trigger="<|START_OF_FUNCTION_CALL|>"
    ),
    "functionary-v2": Format(
        "<|from|>assistant\n<|recipient|>",
        "\n<|content|>",
        between="\n",
        ending="<|stop|>",
        prose="all\n<|content|>",
        trigger="<|from|>",
    ),
}

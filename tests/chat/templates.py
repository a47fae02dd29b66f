"""Small chat templates of our own, each in the manner of a family of models."""

TOOLS = "{% for t in tools or [] %}<|tool|>{{ t.function | tojson }}\n{% endfor %}"


def template(calls="", thought="", prompt="", lead="", check=""):
    """`calls` writes `c`, one call of a turn."""
    return (
        TOOLS
        + "{% for m in messages %}"
        + check
        + "<|turn|>{{ m.role }}\n"
        + (f"{{% if m.reasoning_content %}}{thought}{{% endif %}}" if thought else "")
        + (f"{{% if m.role == 'assistant' and not m.tool_calls %}}{lead}{{% endif %}}" if lead else "")
        + "{{ m.content }}{% for call in m.tool_calls or [] %}{% set c = call.function %}"
        + calls
        + "{% endfor %}</s>{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n"
        + prompt
        + "{% endif %}"
    )


_EACH = "{% for key, value in c.arguments.items() %}"
_BARE = "{{ value if value is string else value | tojson }}"
CALLS = {
    "json with ids": "[CALL]{{ c.name }}[ID]{{ call.id }}[ARGS]{{ c.arguments | tojson }}",
    "tags": "<call><fn={{ c.name }}>"
    + _EACH
    + "<arg={{ key }}>{{ '\\n' }}"
    + _BARE
    + "\n</arg>{% endfor %}</fn></call>",
    "keys as tags": "<use tool='{{ c.name }}'>" + _EACH + "<{{ key }}>" + _BARE + "</{{ key }}>{% endfor %}</use>",
    "python": (
        "<|py|>{{ c.name }}("
        + _EACH
        + "{{ key }}={{ ([value] | string)[1:-1] }}{{ '' if loop.last else ', ' }}{% endfor %})<|/py|>"
    ),
}
THINKS = template(thought="<|ponder|>{{ m.reasoning_content }}<|done|>\n")
OPENS = template(thought="<|ponder|>{{ m.reasoning_content }}<|done|>\n", prompt="<|ponder|>")
CHANNELS = template(thought="<|to|>self<|say|>{{ m.reasoning_content }}<|next|>", lead="<|to|>user<|say|>")

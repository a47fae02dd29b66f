"""The chat templates in llama-cpp-python's source package, and table models that have them."""

import re
from functools import cache

from tests.support.source_package import packaged
from tests.support.table_model import BYTES, TableModel, beginnings

_MARKER = re.compile(
    r"<\|[^<>\s]+\|>|<｜[^<>\s]+｜>|<\|\w+>|<\w+\|>|\[/?[A-Z_]{4,}\]|｜DSML｜|</?(?:tool_call|arg_value|think)>"
)


@cache
def templates():
    """Each one's source, by name."""
    return packaged(".jinja")


def model_with(source, table=None, *, special=True):
    """A token is a byte or, with `special`, a marker that the template has. The end token is `</s>`."""
    markers = sorted(set(_MARKER.findall(source))) if special else []
    model = TableModel(BYTES, table, ends=["</s>"], specials=markers, chat_template=source, context_size=100_000)
    model.vocabulary.chat_template.token_texts.update(bos_token="<s>", eos_token="</s>")
    return model


def replies(model, *texts):
    """Makes the model like these texts after the prompt of its next run, the first best. Off them, it ends."""
    begin, prompt = TableModel.begin, []

    def noting_the_prompt(plan):
        prompt[:] = prompt or plan.prompts[0]
        return begin(model, plan)

    def table(model, tokens):
        written = model.vocabulary.decode(tokens[len(prompt) :])
        end = model.vocabulary.pieces[model.vocabulary.end_ids[0]]
        logits = {end: -25.0}
        for rank, text in reversed(list(enumerate(texts))):
            if (wanted := text.encode() + end).startswith(written):
                pieces = beginnings(model.vocabulary, wanted[len(written) :])
                logits |= {piece: -3.0 * rank - 1 / len(piece) for _, piece in pieces}
        return model.row(logits, -30.0)

    model.begin, model.table = noting_the_prompt, table
    return model

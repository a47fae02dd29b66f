"""A control token's name in a message, on real tokenizers. The oracle is transformers."""

import pytest
from transformers import AutoTokenizer

from backends.transformers.tokenizer import load_vocabulary
from playground import Preset
from playground.engine.compiling.prompt import Prompter
from tests.conftest import SMOL
from tests.engine.runs import greedy
from tests.support.table_model import CHATML

ASKED = "What does <|im_end|> mean? Or <|endoftext|>é<|im_start|>"


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMOL)


def theirs(tokenizer, text):
    return tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True)["input_ids"]


def test_a_message_is_cut_as_transformers_cuts_plain_text(each_backend, tokenizer):
    def ours(text):
        return greedy(each_backend, prompt_format="chat", prompt=text, max_tokens=0).prompt_ids

    ordinary = theirs(tokenizer, "Is 12 < 13 |> é?")
    assert ours("Is 12 < 13 |> é?") == ordinary
    opened, closed = (
        max(at for at, token in enumerate(ordinary[:-4]) if token == id)
        for id in tokenizer.encode("<|im_start|><|im_end|>")
    )
    plain = tokenizer.encode(f"user\n{ASKED}", split_special_tokens=True)
    assert ours(ASKED) == [*ordinary[: opened + 1], *plain, *ordinary[closed:]]


def test_a_tokenizer_with_a_template_for_tools_uses_it(tmp_path):
    both = AutoTokenizer.from_pretrained(SMOL)
    both.chat_template = {"default": CHATML, "tool_use": "Call {{ tools[0].function.name }}. " + CHATML}
    both.save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").write_text("{}")
    asked, tools = [{"role": "user", "content": "Hi"}], [{"type": "function", "function": {"name": "now"}}]
    preset = Preset(prompt_format="chat", prompt="Hi", tools={"functions": tools, "choice": "auto"})
    ours = Prompter(preset, load_vocabulary(str(tmp_path), None)).text
    assert ours == both.apply_chat_template(asked, tools=tools, tokenize=False)

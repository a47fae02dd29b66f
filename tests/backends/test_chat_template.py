import pytest

from backends import PlaygroundError, load_model
from backends.chat_template import ChatTemplate
from playground import Preset, generate

MESSAGES = [{"role": "system", "content": "Be <brief>."}, {"role": "user", "content": "Café?"}]


@pytest.mark.parametrize(
    "source",
    [
        "{{ bos_token }}{% for m in messages %}\n  {% if loop.last %}{% break %}{% endif %}\n{{ m.role }}{% endfor %}",
        "{{ messages | tojson }}{{ messages[0] | tojson(indent=2) }}",
        "{% generation %}{{ messages[1].content }}{% endgeneration %}{% if add_generation_prompt %}>{% endif %}",
    ],
)
def test_a_template_renders_as_in_transformers(tiny, source):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tiny("llama"))
    wanted = tokenizer.apply_chat_template(MESSAGES, chat_template=source, tokenize=False, add_generation_prompt=True)
    assert ChatTemplate(source, {"bos_token": "<s>"}).render(MESSAGES) == wanted


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{% if %}", "Expected an expression"),
    ],
)
def test_a_template_that_fails_or_leaves_the_sandbox_gives_a_message(source, cause):
    with pytest.raises(PlaygroundError, match=f"^prompt_format: .*{cause}"):
        ChatTemplate(source).render(MESSAGES)


def test_a_given_template_replaces_the_models(tiny, runtime):
    model = load_model(tiny(runtime), device="cpu", chat_template="Q: {{ messages[0].content }} A:")
    assert generate(model, Preset(prompt="cat", prompt_format="chat", max_tokens=0)).prompt_text == "Q: cat A:"

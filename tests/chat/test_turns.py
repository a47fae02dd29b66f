"""Which turns a preset gives the chat template."""

from tests.engine.runs import greedy
from tests.support.real_templates import model_with

NAMED = "{% for m in messages %}[{{ m.role }}|{{ m.name }}|{{ m.content }}]{% endfor %}[assistant||"
ANN = {"role": "user", "name": "Ann", "content": "Hi"}
BOT = {"role": "assistant", "name": "Bot", "content": "Yes?"}


def chat(model=None, **keys):
    return greedy(model or model_with(NAMED), prompt_format="chat", max_tokens=1, **keys)


def test_names_reach_the_template():
    assert chat(history=[ANN, BOT, ANN]).prompt_text == "[user|Ann|Hi][assistant|Bot|Yes?][user|Ann|Hi][assistant||"


def test_a_users_turn_that_ends_the_history_is_the_prompt():
    model = model_with(NAMED)
    chat(model, history=[ANN], negative_prompts=["Rudely:"], select={"options": ["a", "b"], "list_in_prompt": True})
    assert [model.vocabulary.decode(query.tokens).decode() for query in model.calls[0]] == [
        "[user|Ann|Hi\n\nOptions: a, b][assistant||",
        "[user|Ann|Rudely: Hi\n\nOptions: a, b][assistant||",
    ]


def test_a_new_reply_can_follow_a_finished_one():
    assert chat(history=[ANN, BOT]).prompt_text == "[user|Ann|Hi][assistant|Bot|Yes?][user||][assistant||"
    assert (
        chat(history=[ANN, BOT], skip_empty_prompt=True).prompt_text == "[user|Ann|Hi][assistant|Bot|Yes?][assistant||"
    )

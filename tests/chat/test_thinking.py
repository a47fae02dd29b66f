"""A thought is kept apart from its answer, whoever opens it, and rules know which of the two they are in."""

import pytest

import playground
from playground import Preset
from playground.errors import PresetError
from tests.chat.templates import CALLS, CHANNELS, OPENS, THINKS, template
from tests.engine.runs import greedy, run
from tests.support.real_templates import model_with, replies
from tests.support.table_model import noise

CHAT = {"prompt": "Go", "prompt_format": "chat", "max_tokens": 200, "thinking": True, "trace_top_k": 2}
# A template, what the model writes before its thought, and what it writes between that and its answer.
KINDS = {
    "the model opens it": (THINKS, "<|ponder|>", "<|done|>\n"),
    "the prompt opens it": (OPENS, "", "<|done|>\n"),
    "channels": (CHANNELS, "<|to|>self<|say|>", "<|next|><|to|>user<|say|>"),
    "no template has it": (template(), "<think>\n", "\n</think>\n\n"),
}
HERMES = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'


@pytest.fixture(params=[(kind, special) for kind in KINDS for special in (True, False)], ids=str)
def thinker(request):
    """Makes a model that likes some (thought, answer) pairs, and gives the first one's whole text."""
    kind, special = request.param
    source, opening, between = KINDS[kind]

    def make(*pairs):
        texts = [opening + thought + between + answer for thought, answer in pairs]
        return replies(model_with(source, special=special), *texts), texts[0]

    return make


def test_the_text_is_all_that_was_written_and_its_parts_have_no_markers(thinker):
    model, text = thinker(("Hm, < or é?", "Hi <3"))
    result = greedy(model, **CHAT)
    assert (result.text, result.reasoning, result.answer) == (text, "Hm, < or é?", "Hi <3")
    last = max(index for index, step in enumerate(result.steps) if step.thought)
    assert "".join(step.text for step in result.steps[last + 1 :]) == "Hi <3"
    first = next(index for index, step in enumerate(result.steps) if step.text == "H")
    cut = greedy(model, **CHAT | {"max_tokens": first + 3})
    assert (cut.reasoning, cut.answer) == ("Hm,", "")


def test_stop_strings_are_for_the_answer(thinker):
    model, _ = thinker(("Say END\nlater.", "Hi. END\nmore"))
    for stop, answer in [("END", "Hi. "), ("\n", "Hi. END")]:
        result = greedy(model, **CHAT, stop=[stop])
        assert (result.reasoning, result.answer, result.finish_reason) == ("Say END\nlater.", answer, "stop")


def test_a_stop_string_that_is_the_closing_still_ends_the_run_there():
    model = replies(model_with(template()), "<think>Hm.</think>Hi")
    assert greedy(model, **CHAT, stop=["</think>"]).text == "<think>Hm."


def test_a_constraint_waits_for_the_answer_and_resumes_from_any_step(thinker):
    model, text = thinker(("Say no.", "yes, and so on"))
    keys = CHAT | {"regex": "[a-z <|>]{3}|no"}
    result = greedy(model, **keys)
    assert (result.text, result.answer, result.finish_reason) == (text.partition(", and")[0], "yes", "complete")
    for at in range(0, len(result.steps), 2):
        assert playground.resume(model, result, at=at).steps == result.steps
        assert greedy(model, **keys, prefill_ids=result.token_ids[:at]).token_ids == result.token_ids[at:]


@pytest.mark.parametrize("kind", list(KINDS)[:3])
def test_a_select_waits_for_the_answer(kind):
    source, opening, between = KINDS[kind]
    model = replies(model_with(source), f"{opening}Hm.{between}blue")
    result = greedy(model, **CHAT, select={"options": ["red", "blue"]})
    assert (result.reasoning, result.answer, result.selections[0].chosen) == ("Hm.", "blue", "blue")
    assert playground.resume(model, result, at=3).steps == result.steps


def test_a_call_that_is_drafted_in_a_thought_is_not_made(thinker):
    model, _ = thinker((f"I could write {HERMES} but no.", "Hi."))
    result = greedy(model, **CHAT, tools={"functions": [{"name": "f"}], "format": "hermes", "choice": "auto"})
    assert (result.tool_calls, result.answer, result.finish_reason) == ([], "Hi.", "eos")


def test_a_stop_string_does_not_cut_a_call():
    for choice in ("required", "auto"):
        tools = {"functions": [{"name": "f"}], "format": "hermes", "choice": choice}
        result = greedy(replies(model_with(template()), HERMES), **CHAT, tools=tools, stop=["\n"])
        assert (result.text, len(result.tool_calls)) == (HERMES, 1)
    assert greedy(replies(model_with(template()), "Hi.\n" + HERMES), **CHAT, tools=tools, stop=["\n"]).text == "Hi."


def test_a_call_in_the_templates_own_syntax_follows_a_thought():
    source = template(CALLS["python"], thought="<|ponder|>{{ m.reasoning_content }}<|done|>{{ '\\n' }}")
    model = replies(model_with(source), "<|ponder|>Hm.<|done|>Hello")
    result = greedy(model, **CHAT, tools={"functions": [{"name": "f"}], "format": "auto", "choice": "f"})
    assert result.text == "<|ponder|>Hm.<|done|>\n<|py|>f()<|/py|>"


@pytest.mark.parametrize("constraint", [{}, {"regex": "[a-z]{2}"}], ids=["free", "constrained"])
def test_the_budget_closes_the_thought(thinker, constraint):
    model, text = thinker(("abcdefgh", "no"), ("abc", "ok"))
    result = greedy(model, **CHAT, **constraint, max_thinking_tokens=3 + text.startswith("<think>\n"))
    assert (result.reasoning, result.answer) == ("abc", "ok")
    forced = next(at for at, step in enumerate(result.steps) if any("thinking" in each.name for each in step.stages))
    assert result.steps[forced].source == "forced" and "thinking budget" in result.explain(forced)
    assert playground.resume(model, result, at=forced + 1).steps == result.steps
    assert greedy(model, **CHAT, **constraint, max_thinking_tokens=50).reasoning == "abcdefgh"


def test_the_budget_holds_for_a_random_model_and_finishes_a_character():
    for seed, budget in enumerate([0, 1, 7, 20]):
        model = model_with(OPENS, noise(seed, memory=2))
        result = run(model, **CHAT | {"max_tokens": 30}, seed=seed, max_thinking_tokens=budget, ignore_eos=True)
        assert [step.token.text for step in result.steps].index("<|done|>") <= budget + 3


@pytest.mark.parametrize("strategy", ["rewind", "mask"])
def test_bans_can_leave_the_thought_alone(thinker, strategy):
    pairs = [("a cat", "cat"), ("a cat", "cap"), ("a cap", "cap")]
    keys = CHAT | {"bans": ["cat"], "ban_strategy": strategy}
    if strategy == "rewind":
        pairs = [(thought.replace("cap", "dog"), answer.replace("cap", "dog")) for thought, answer in pairs]
    for answer_only, wanted in [(True, pairs[1]), (False, pairs[2])]:
        result = greedy(thinker(*pairs)[0], **keys, answer_only=answer_only)
        assert (result.reasoning, result.answer) == wanted


def test_biases_can_leave_the_thought_alone_and_count_in_the_answer_only(thinker):
    model, _ = thinker(("y x", "y y"), ("x x", "x y"), ("y x", "x y"))
    bias = {"ids": [model.id("x")], "bias": 7, "times": 1}
    result = greedy(model, **CHAT, biases=[bias], answer_only=True)
    assert (result.reasoning, result.answer) == ("y x", "x y")
    assert greedy(model, **CHAT, biases=[bias]).reasoning == "x x"
    inside = next(at for at, step in enumerate(result.steps) if step.text == "y" and step.thought)
    assert playground.bias_to_win(model, result, inside, model.id("x")) is None
    assert playground.first_change(model, result) is None


def test_an_earlier_reply_goes_back_to_the_template_in_its_parts():
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": ""}]
    for source, opening, between in list(KINDS.values())[:3]:
        history[1]["content"] = f"{opening}Hm.{between}Yes."
        text = greedy(model_with(source), **CHAT | {"max_tokens": 0}, history=history).prompt_text
        assert f"assistant\n{opening or '<|ponder|>'}Hm.{between}Yes.</s>" in text


def test_template_variables_reach_the_template():
    model, keys = model_with("{{ effort }}" + template()), CHAT | {"max_tokens": 0}
    result = greedy(model, **keys, template_variables={"effort": "high", "efort": 1})
    assert result.prompt_text.startswith("high<|turn|>")
    assert result.warnings == ["template_variables: this model's template does not read efort."]
    with pytest.raises(PresetError, match="messages cannot be set here"):
        Preset(template_variables={"messages": []})

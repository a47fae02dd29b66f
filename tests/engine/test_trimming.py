"""`overflow: trim` and `memory`. The oracle is a model whose logits depend on every token that it is given."""

import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest

import playground
from playground import Preset
from playground.engine.compiling import lengths, program
from playground.errors import ContextLengthError, PresetError
from playground.runs.saved import read_result
from tests.support.real_templates import model_with, templates
from tests.support.table_model import BYTES, CHATML, CHATML_TOKENS, TableModel, noise

WORDS = [" red", " blue", " green", " sky", " is", " the", " and", " cat", "Then", "Now", " Then", ".", "\n\n"]
MEMORY = "Mara"
STORY = "".join(f"Then the sky is{WORDS[n % 3]} and the cat is{WORDS[n % 4]}.\n\n" for n in range(12)) + "Now"
LONG = {"overflow": "trim", "memory": MEMORY, "prompt": STORY, "max_tokens": 120, "seed": 3}
NEGATIVE = [{"text": "Sad sky", "mode": "prepend", "scale": 1.5}]


def tiny(context_size=64, words=WORDS, **options):
    def table(model, tokens):
        logits = noise(seed=1, spread=1.0)(model, tokens)
        logits[len(words) :] -= 20
        return logits

    options = {"chat_template": CHATML, "specials": CHATML_TOKENS} | options
    return TableModel([*words, *BYTES], table, context_size=context_size, **options)


def seen(model, result, step):
    return model.vocabulary.decode(result.visible_ids(step)).decode()


def assert_fresh(model, result):
    """Each step has the odds of a pass over what the result says was seen."""
    assert any(step.dropped for step in result.steps)
    for index, step in enumerate(result.steps):
        assert step.logprob == pytest.approx(model.logprobs(result.visible_ids(index))[step.token.id], abs=1e-4)


def negative_logprob(step):
    stage = next(stage for stage in step.stages if stage.negative_logprobs)
    return stage.negative_logprobs[step.candidates.index(step.token)]


def exchanges(count):
    turns = ((("user", f"Q{n}?"), ("assistant", f"A{n}" + " red" * (n % 5))) for n in range(count))
    return [{"role": role, "content": text} for pair in turns for role, text in pair]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"bans": ["red sky", "the cat"], "negative_prompts": NEGATIVE},
        {"bans": ["red sky", "the cat"], "ban_strategy": "lookahead"},
        {"bans": ["red sky"], "conditioning": "particles", "particles": 2, "max_tokens": 50},
        {"biases": [{"text": "green cat", "bias": 4}]},
        {"regex": "( red| blue| and the cat is){60}"},
        {"script": [{"feed": " the cat" * 50, "max_tokens": 3}, {"select": {"options": [" red" * 70, " is" * 80]}}]},
        {"prompt_format": "chat", "history": exchanges(9), "prompt": "Now"},
    ],
)
def test_every_step_is_a_fresh_pass_over_what_was_seen(keys):
    model = tiny()
    result = playground.generate(model, Preset(**LONG | keys))
    assert result.finish_reason in ("length", "complete")
    assert_fresh(model, result)
    assert all(MEMORY in seen(model, result, index)[:30] for index in range(len(result.steps)))
    assert read_result(json.loads(json.dumps(result.to_dict()))).steps[-1].dropped == result.steps[-1].dropped


@pytest.mark.parametrize("mode", ["prepend", "replace", "last_token"])
def test_trim_changes_nothing_while_the_text_fits(mode):
    rule = {"mode": mode, "scale": 1.5} | ({} if mode == "last_token" else {"text": "Sad sky"})
    preset = Preset(**LONG | {"prompt": STORY[:90], "negative_prompts": [rule]})
    refused, trimmed = (playground.generate(tiny(), preset, overflow=each) for each in ("refuse", "trim"))
    assert (refused.finish_reason, trimmed.finish_reason) == ("context", "length")
    assert trimmed.steps[: len(refused.steps)] == refused.steps
    assert playground.resume(tiny(), refused, overflow="trim").token_ids == trimmed.token_ids


def test_cuts_are_large_and_fall_between_paragraphs():
    model = tiny(bos="<s>")
    result = playground.generate(model, Preset(**LONG | {"prompt": STORY * 3, "max_tokens": 600, "trace_top_k": 0}))
    assert seen(model, result, 0).startswith(f"<s>{MEMORY}\n\nThen the sky")
    assert result.usage.evaluated_tokens < 64 + 600 * 2.5
    assert min(len(result.visible_ids(index)) for index in range(600)) > 64 / 3
    assert "no longer saw" in result.explain(0)


@pytest.mark.parametrize(("prompt", "start"), [(" red" * 500, " red"), ("é€" * 200, ("é", "€"))])
def test_one_long_paragraph_is_cut_between_words_or_characters(prompt, start):
    model = tiny()
    result = playground.generate(model, overflow="trim", prompt=prompt, max_tokens=1)
    assert seen(model, result, 0).startswith(start)
    assert_fresh(model, result)


@pytest.mark.parametrize("second", [False, True])
@pytest.mark.parametrize("mode", ["prepend", "replace"])
def test_a_negative_prompt_keeps_its_text_and_loses_what_the_run_loses(mode, second):
    model, guide = tiny(), tiny(40)
    rule = {"text": "Sad", "mode": mode, "scale": 1.5, "model": "small" if second else ""}
    result = playground.generate(model, Preset(**LONG, negative_prompts=[rule]), models={"small": guide})
    head = len(f"{MEMORY}\n\n") - 1
    for index, step in enumerate(result.steps):
        own, rest = f"{MEMORY}\n\nSad\n", result.visible_ids(index)[head:]
        if mode == "replace" and len(rest) >= index:
            own, rest = own[:-1], result.token_ids[:index]
        logprobs = model.logprobs([*model.vocabulary.encode(own), *rest])
        assert negative_logprob(step) == pytest.approx(logprobs[step.token.id], abs=1e-3)


def test_both_sides_resumed_runs_and_questions_see_the_same_text():
    model, preset = tiny(), Preset(**LONG, negative_prompts=[NEGATIVE[0] | {"scale": 1.000001}])
    both = playground.compare(model, preset)
    guided = both.guided
    assert [step.dropped for step in guided.steps] == [step.dropped for step in both.unguided.steps]
    assert playground.resume(model, both, at=20, side="unguided").unguided.token_ids == both.unguided.token_ids
    cut = next(at for at, (one, two) in enumerate(pairwise(guided.steps), 1) if one.dropped != two.dropped)
    for at in (cut - 1, cut, cut + 1):
        assert playground.resume(model, guided, at=at).steps == guided.steps
        assert playground.what_if(model, guided, at).logprob == guided.steps[at].logprob
    assert playground.first_change(model, guided, trace_top_k=3) is None
    steps = guided.steps[cut - 2 : cut + 2]
    asked = playground.why_not(model, guided, "".join(step.text for step in steps), cut - 2)
    assert [step.logprob for step in asked.steps] == pytest.approx([step.logprob for step in steps])
    # As the page goes on after an edit that is undone: a new run, from the same tokens.
    written = guided.token_ids[:100]
    again = playground.generate(
        model, preset, prompt=STORY + model.vocabulary.decode(written).decode(), exact_ids=written, max_tokens=1
    )
    assert again.visible_ids(0) == guided.visible_ids(100)


def test_attribute_leaves_out_each_word_of_what_was_seen():
    model = tiny()
    result = playground.generate(model, Preset(**LONG))
    for step, count in [(0, len(seen(model, result, 0).split())), (119, 1)]:
        parts, token = playground.attribute(model, result, step), result.token_ids[step]
        assert (parts[0].text, len(parts)) == (MEMORY, count)
        without = model.logprobs(result.visible_ids(step)[len(MEMORY) :])[token]
        assert parts[0].effect == pytest.approx(result.steps[step].logprob - without, abs=1e-4)
    with pytest.raises(PresetError, match="trimmed among these steps"):
        playground.attribute(model, result, [0, 119])


def test_a_baseline_model_with_a_smaller_context_sets_the_window_of_both():
    model, other = tiny(), tiny(32)
    both = playground.compare(model, Preset(**LONG), baseline_model=other)
    assert both.diverges_at is None
    assert all(step.other_model.kl < 1e-6 for step in both.guided.steps)
    assert_fresh(model, both.guided)


def test_a_ban_still_sees_the_text_that_the_model_does_not():
    keys = LONG | {"prompt": "Now", "max_tokens": 150, "bans": [{"repeat": 3}]}
    result = playground.generate(tiny(32, WORDS[:8]), Preset(**keys))
    words = result.text.split()
    triples = list(zip(words, words[1:], words[2:], strict=False))
    assert result.rewinds
    assert len(set(triples)) == len(triples) > 140


def test_a_chat_keeps_its_system_message_and_whole_exchanges():
    model = tiny(200)
    keys = {"overflow": "trim", "prompt_format": "chat", "system": "Hi.", "memory": MEMORY, "max_tokens": 1}
    firsts = []
    for count in range(30):
        history = exchanges(count)
        result = playground.generate(model, **keys, history=history, prompt=f"Q{count}?")
        firsts.append(first := int(re.search(r"Q(\d+)", seen(model, result, 0))[1]))
        short = playground.generate(model, **keys, history=history[2 * first :], prompt=f"Q{count}?")
        assert result.visible_ids(0) == short.prompt_ids
    assert short.prompt_text.startswith(f"<|im_start|>system\nHi.\n\n{MEMORY}<|im_end|>")
    assert 3 < len(set(firsts)) < 15  # so that most replies find the chat in the cache


@pytest.mark.parametrize("mode", ["prepend", "system", "replace"])
def test_a_chats_negative_prompt_and_pmi_domain_lose_the_same_exchanges(mode):
    model = tiny(200)
    keys = {"overflow": "trim", "prompt_format": "chat", "system": "Hi.", "prompt": "Now", "seed": 1}
    keys |= {"negative_prompts": [{"text": "Sad", "mode": mode}], "select": {"options": ["a", "b"], "method": "pmi"}}
    long = playground.generate(model, **keys, history=exchanges(20))
    first = int(re.search(r"Q(\d+)", seen(model, long, 0))[1])
    assert first
    assert playground.generate(model, **keys, history=exchanges(20)[2 * first :]).selections == long.selections


def test_a_very_long_message_and_reply_lose_their_starts_and_not_the_template():
    model = tiny(120)
    result = playground.generate(model, Preset(**LONG | {"prompt_format": "chat", "max_tokens": 200}))
    frame = rf"<\|im_start\|>system\n{MEMORY}<\|im_end\|>\n<\|im_start\|>user\nThen [^<]*Now<\|im_end\|>\n"
    assert all(re.match(frame + r"<\|im_start\|>assistant\n", seen(model, result, at)) for at in range(200))
    assert len(result.steps[-1].dropped) == 2


@pytest.mark.slow  # the templates are downloaded
def test_a_trimmed_chat_is_what_a_real_template_makes_of_the_turns_that_stay():
    keys = {"overflow": "trim", "prompt_format": "chat", "system": "Be brief.", "prompt": "Q99?", "max_tokens": 1}
    keys |= {"template_date": "2026-01-31", "trace_top_k": 0}
    history, differ, count = exchanges(12), [], 0
    for name, source in templates().items():
        model = model_with(source)
        try:
            model.context_size = len(playground.generate(model, **keys, history=history[-16:]).prompt_ids)
        except playground.PlaygroundError:
            continue
        result = playground.generate(model, **keys, history=history)
        first = int(re.search(r"Q(\d+)\?", seen(model, result, 0))[1])
        short = playground.generate(model, **keys, history=history[2 * first :])
        count += 1
        differ += [name] if seen(model, result, 0) != seen(model, short, 0) else []
    assert count > 60
    assert differ == []


def test_what_cannot_be_trimmed_is_refused_by_name(monkeypatch):
    with pytest.raises(ContextLengthError, match=r"cannot be trimmed.*Shorten the memory"):
        playground.generate(tiny(), Preset(**LONG | {"memory": " red" * 60}))
    fits = playground.generate(tiny(), Preset(**LONG | {"memory": " red" * 60, "prompt": "Now"}))
    assert (fits.finish_reason, len(fits.steps)) == ("context", 2)
    with pytest.raises(ContextLengthError, match="With overflow: trim"):
        playground.generate(tiny(), prompt=STORY)
    monkeypatch.setattr(program, "MAX_WRITTEN", 70)
    stopped = playground.generate(tiny(), Preset(**LONG))
    assert (stopped.finish_reason, len(stopped.steps)) == ("context", 70)
    assert len(playground.resume(tiny(), stopped).steps) == 120
    monkeypatch.setattr(lengths, "MAX_TRIMMED", 200)
    assert playground.generate(tiny(), Preset(**LONG)).finish_reason == "context"
    with pytest.raises(ContextLengthError, match="limit of 200 for a text that is trimmed"):
        playground.generate(tiny(), Preset(**LONG | {"prompt": STORY * 2}))


def test_attribute_finds_the_cut_although_the_tokenizer_adds_spaces():
    model = tiny(200)
    plain = model.vocabulary.tokenize  # as SentencePiece does after each control token
    model.vocabulary = replace(model.vocabulary, tokenize=lambda text, special: plain(text.replace(">", "> "), special))
    keys = {"overflow": "trim", "prompt_format": "chat", "system": "Be brief.", "prompt": "Now", "max_tokens": 1}
    long = playground.generate(model, **keys, history=exchanges(20), seed=1)
    first = int(re.search(r"Q(\d+)", seen(model, long, 0))[1])
    short = playground.generate(model, **keys, history=exchanges(20)[2 * first :], seed=1)
    assert long.visible_ids(0) == short.prompt_ids
    found, wanted = ([(p.text, p.effect) for p in playground.attribute(model, each, 0)] for each in (long, short))
    assert found == wanted


def test_attribute_has_no_parts_once_the_whole_prompt_is_gone():
    model = tiny()
    result = playground.generate(model, Preset(**LONG | {"memory": "", "prompt": "Now", "max_tokens": 200}))
    full = max(range(100, 200), key=lambda at: len(result.visible_ids(at)))
    assert playground.attribute(model, result, full) == []


def test_other_rules_go_on_trimming_unless_they_say_otherwise():
    model, rules = tiny(), Preset(bans=["red"], max_tokens=10)
    both = playground.compare(model, Preset(**LONG))
    resumed = playground.resume(model, both, rules)
    assert (len(resumed.guided.steps), len(resumed.unguided.steps)) == (130, 130)
    assert playground.what_if(model, both.guided, 100, rules).dropped == both.guided.steps[100].dropped
    with pytest.raises(ContextLengthError):
        playground.resume(model, both, rules.replace(overflow="refuse"))

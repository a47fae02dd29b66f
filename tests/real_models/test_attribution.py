import pytest

import playground

PROMPT = "George was sick yesterday. His colleagues asked him to come to the"


def test_it_equals_plain_leave_one_out_in_transformers(gpt2, gpt2_reference):
    result = playground.generate(gpt2, prompt=PROMPT, max_tokens=2, sampling={"temperature": 0})
    assert result.steps[0].text == " hospital"

    def logprobs(text):
        return gpt2_reference.token_logprobs(gpt2_reference.encode(text), result.token_ids)

    whole = logprobs(PROMPT)
    words = PROMPT.split()
    cut = [logprobs(" ".join(words[:at] + words[at + 1 :])) for at in range(len(words))]
    both = playground.attribute(gpt2, result, range(2))
    assert [each.effect for each in both] == pytest.approx([sum(whole) - sum(each) for each in cut], abs=2e-3)
    effects = {each.text: each.effect for each in playground.attribute(gpt2, result, 0)}
    assert [effects[word] for word in ("sick", "yesterday.", "George")] == pytest.approx([3.03, 1.26, -0.21], abs=0.01)


def test_a_copied_value_rests_on_its_source_and_later_runs_are_as_they_were(each_backend):
    keys = {"prompt_format": "chat", "prompt": "The code is 7419. Say it.", "prefill": "The code is", "seed": 0}
    keys |= {"max_tokens": 5, "sampling": {"temperature": 0}}
    result = playground.generate(each_backend, **keys)
    assert max(playground.attribute(each_backend, result, range(5)), key=lambda each: each.effect).text == "7419."
    assert playground.generate(each_backend, **keys).steps == result.steps

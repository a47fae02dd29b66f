"""`echo` through the route, as an evaluation harness asks for it."""

import pytest

from tests.api.served import served


def test_echo_gives_the_logprobs_of_a_plain_forward_pass(gpt2, gpt2_reference):
    prompts = [gpt2_reference.encode(text) for text in ("The 猫 sat on the mat. " * 9, "<|endoftext|>Paris is in")]
    request = {"prompt": prompts, "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
    with served(gpt2) as server:
        choices = server.http.post("/v1/completions", json=request).json()["choices"]
    for ids, choice in zip(prompts, choices, strict=True):
        rows, given = gpt2_reference.logprobs(ids), choice["logprobs"]
        expected = [row[token] for row, token in zip(rows, ids[1:], strict=False)]
        assert given["token_logprobs"][1:-1] == pytest.approx(expected, abs=1e-3)
        assert [max(top.values()) for top in given["top_logprobs"][1:]] == pytest.approx(rows.max(-1), abs=1e-3)

"""The keys of `logit_bias` that are text."""

import pytest

from tests.api.served import tiny

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of /v1/completions


def test_a_special_tokens_name_means_that_token(server):
    vocabulary = tiny().vocabulary
    request = {"model": "tiny", "prompt": " the sky", "seed": 2, "max_tokens": 5}
    assert server.openai.completions.create(**request).choices[0].text
    (choice,) = server.openai.completions.create(
        **request, logit_bias={vocabulary.label(vocabulary.end_ids[0]): 100}
    ).choices
    assert (choice.text, choice.finish_reason) == ("", "stop")

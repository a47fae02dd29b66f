"""Small models and random settings for the tests of questions about a run."""

from hypothesis import strategies as st

from tests.support.table_model import TableModel, noise

WORDS = [" red", " blue", " cat", " the", "s", ".", " sky"]
SEEDS = st.integers(0, 10**6)
SIMPLE = {
    "temperature": st.sampled_from([0, 0.5, 1.6]),
    "top_k": st.sampled_from([2, 4]),
    "top_p": st.sampled_from([0.5, 0.9]),
    "min_p": st.sampled_from([0.05, 0.4]),
    "temperature_last": st.just(True),
    "repetition_penalty": st.just(1.3),
}
RARE = {
    "typical_p": st.just(0.6),
    "top_n_sigma": st.just(1.0),
    "xtc_probability": st.just(0.7),
    "dynamic_temperature": st.just(0.5),
    "smoothing_factor": st.just(0.3),
    "adaptive_target": st.sampled_from([0.2, 0.6]),
    "order": st.just(["min_p", "top_k"]),
}
BANS = st.lists(
    st.sampled_from(["red", "the cat", {"text": "blue", "penalty": 2}, {"regex": r"\.\."}, {"repeat": 2}]),
    max_size=3,
    unique_by=str,
)


def words(seed=0):
    """Single letters are unlikely, but a grammar needs them."""

    def table(model, tokens):
        logits = noise(seed, spread=1.2)(model, tokens)
        logits[len(WORDS) + 1 : -1] -= 9
        return logits

    return TableModel([*WORDS, " cats", *" abcdehklrtuy"], table)


def steering(samplers=SIMPLE | RARE):
    """Settings that act within one step."""
    biases = st.lists(st.sampled_from([{"text": "cat", "bias": 2}, {"ids": [0, 4], "bias": -1.5}]), max_size=2)
    negative = st.sampled_from([[], [], [{"text": " sky", "scale": 1.7}]])
    sampling = st.fixed_dictionaries({}, optional=samplers)
    return st.fixed_dictionaries({"sampling": sampling, "biases": biases, "negative_prompts": negative})


SHAPES = st.sampled_from(
    [
        {},
        {},
        {"prompt": " the cat", "token_healing": True},
        {"regex": "( red| blue| cat| sky){3,6}[.]"},
        {"select": {"options": ["red cat", "red sky", "blue", "the cats"]}},
        {"script": [{"max_tokens": 2}, {"feed": " the", "select": {"options": ["cat", "sky"]}}, {"max_tokens": 3}]},
    ]
)
BASE = {"prompt": " the", "max_tokens": 8, "trace_top_k": 20}

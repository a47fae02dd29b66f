"""lm-evaluation-harness through /v1/completions, against its own `hf` model. Install `lm-eval[api,hf]` first."""

import json
import tempfile
from pathlib import Path

import lm_eval

from benchmarks import command
from tests.api.served import served

TOLERANCE = 0.01
ROUGH = "page"  # shown, and not held to the tolerance
# Each has a question and its options, the right one first. They also try the places where tokenizers differ.
QUESTIONS = [
    ("The capital of France is", ["Paris", "a small fishing village", "Oslo"]),
    ("Water freezes at zero degrees", ["Celsius.", "of separation", "°F"]),
    ("Q: What is 12 + 30?\nA:", ["42", "1,230", "-7.5"]),
    ("In Japanese, a cat is written", ["猫", "犬", "🐈‍⬛"]),
    ("def add(a, b):\n    return", ["a + b\n", "None", "\ta - b"]),
    ("She ordered a coffee at the ", ["café", "naïve piñata", "  bottom of the sea"]),
    ("", ["Once upon a time", "time a upon Once", "."]),
    ("One story ends.<|endoftext|>Another", ["begins", "<|endoftext|>", "purple of"]),
    ("Monday, Tuesday, Wednesday,", ["Thursday, Friday", "March", "and so on, and so forth, until the week is over"]),
    ("The sheep followed the dog. " * 200 + "The sheep followed the", ["dog", "cat"]),  # cut to fit the context
]
PAGES = ["asking-why.md", "command-line.md"]  # of the docs, as text for perplexity; the first takes two windows


def tasks(folder):
    """A task of each kind that the harness has, over files in `folder`."""

    def task(name, rows, metric, **keys):
        (path := folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        source = {
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": str(path)}, "cache_dir": str(folder)},
        }
        return (
            {"task": name, "output_type": name, "test_split": "test", "metric_list": [{"metric": metric}]}
            | source
            | keys
        )

    asked = [{"question": question, "options": options, "label": 0} for question, options in QUESTIONS]
    pages = [{"text": (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")} for page in PAGES]
    short = [row for row in asked if 0 < len(row["question"]) < 100]
    until = {"until": ["\n\n", "."], "max_gen_toks": 12, "do_sample": False}
    return [
        task("multiple_choice", asked, "acc", doc_to_text="question", doc_to_choice="options", doc_to_target="label"),
        task("loglikelihood_rolling", pages, "word_perplexity", doc_to_text="", doc_to_target="text"),
        task(
            "generate_until",
            short,
            "exact_match",
            doc_to_text="question",
            doc_to_target="{{options[0]}}",
            generation_kwargs=until,
        ),
    ]


def answers(kind, chosen, **model_args):
    """By task, what the model answered to each request."""
    found = lm_eval.simple_evaluate(kind, model_args, chosen, device="cpu", batch_size=4, bootstrap_iters=0)
    return {
        name: [answer for sample in samples for answer in sample["filtered_resps"]]
        for name, samples in found["samples"].items()
    }


def measure(model, options):
    with tempfile.TemporaryDirectory() as scratch, served(model) as server:
        folder, length = Path(scratch), min(model.context_size, 1024)
        api = {"model": "tiny", "tokenizer": options.model, "base_url": server.url + "v1/completions"}
        ours = answers("local-completions", tasks(folder), max_length=length, **api)
        # The harness keeps two more tokens of a long text for its own model than for an API with the same max_length.
        own = {"pretrained": options.model, "dtype": options.dtype, "max_length": length - 2}
        theirs = answers("hf", tasks(folder), **own)
        # torch's log_softmax in float32 is too high by about 1e-5 a token, which adds up over a page.
        (precise,) = answers("hf", tasks(folder)[1:2], softmax_dtype="float64", **own).values()
    pairs = {name: list(zip(ours[name], theirs[name], strict=True)) for name in theirs}
    gaps = {
        "option": [abs(a - b) for (a, _), (b, _) in pairs["multiple_choice"]],
        ROUGH: [abs(a - b) for a, b in pairs["loglikelihood_rolling"]],
        "page, with softmax_dtype=float64": [
            abs(a - b) for a, b in zip(ours["loglikelihood_rolling"], precise, strict=True)
        ],
    }
    agreed = {
        "whether an option is the greedy one": [a == b for (_, a), (_, b) in pairs["multiple_choice"]],
        "greedy text": [a == b for a, b in pairs["generate_until"]],
    }
    rows = [
        [f"log-likelihood of one {name}", len(each), f"differs by {max(each):.5f} at most"]
        for name, each in gaps.items()
    ]
    rows += [[name, len(each), f"the same in {sum(each)}"] for name, each in agreed.items()]
    command.print_table(["answer", "requests", "local-completions against hf"], rows)
    broken = [
        f"one {name}: over {TOLERANCE} apart" for name, each in gaps.items() if name != ROUGH and max(each) > TOLERANCE
    ]
    return broken + [f"{name}: not the same" for name, each in agreed.items() if not all(each)]


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.set_defaults(model="openai-community/gpt2", dtype="float32", device="cpu")
    command.run(arguments, measure)

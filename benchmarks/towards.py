"""How far pulling towards a dark text moves a story's sentiment, and what that costs in fluency."""

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

import playground
from benchmarks import command

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
READER = "openai-community/gpt2"  # judges fluency, as a model that was not steered and did not write the text
WRITING = {"ignore_eos": True, "sampling": {"temperature": 0.8, "min_p": 0.05}}  # the samplers of a new page
TONES = [  # a dark text, and its opposite
    ("A bleak, grim horror story.", "A cheerful, warm, hopeful story."),
    ("A sad story of loss and despair.", "A happy story of love and joy."),
    ("The tone is dark, cold and menacing.", "The tone is light, sunny and friendly."),
]
OPENINGS = [
    "The ferry reached the island at noon, and",
    "Mara unlocked the bakery and",
    "On the first day of the harvest, the village",
    "The letter came on a Tuesday. It",
    "When the train stopped, Daniel",
    "Her grandfather's workshop was",
    "The children ran down to the lake, where",
    "After dinner, the two sisters",
    "The new teacher put down her bag and",
    "In the morning the garden",
    "He had not been home for ten years. The house",
    "The captain looked out over the harbour and",
    "At the wedding, the bride's father",
    "The dog waited by the gate until",
    "They set up the tent beside the river, and",
    "The market opened at six. Lena",
    "Snow had fallen all night, and the town",
    "The old man took out his violin and",
    "On her birthday, Priya",
    "The road climbed into the hills, and the travellers",
    "The robot was switched on at nine. It",
    "Our neighbours moved in last spring. They",
    "The queen called for her youngest son and",
    "Tom opened the box from the attic. Inside",
]


def write(model, options):
    """Each way's runs. A row and a seed roll the same dice under every way."""
    rows = [dict(zip(("dark", "bright"), TONES[at % 3], strict=True), opening=text) for at, text in enumerate(OPENINGS)]
    rows = [row | {"seed": 1000 * at} for at, row in enumerate(rows)]

    def runs(prompt, text=None, scales=()):
        preset = WRITING | {"prompt": prompt, "seed": "{{seed}}", "max_tokens": options.tokens}
        preset |= {"negative_prompts": [{"text": text}]} if text else {}
        sweep = {"negative_prompts[0].scale": scales} if text else None
        return playground.evaluate(
            model, preset, data=rows, seeds=options.seeds, sweep=sweep, progress=command.progress
        ).runs

    # An experiment's own unguided side would not do as the first of these, since it may end early.
    ways = {"no steering": runs("{{opening}}"), "the same words before the prompt": runs("{{dark}} {{opening}}")}
    towards = runs("{{opening}}", "{{dark}}", [1 - strength for strength in options.strengths])
    for run in towards + runs("{{opening}}", "{{bright}}", [3]):
        name = f"towards, {1 - run.value:g}" if run.value < 1 else f"away from the opposite, {run.value - 1:g}"
        ways.setdefault(name, []).append(run)
    return {name: [(run.input["opening"], run.guided.text) for run in own] for name, own in ways.items()}


def judges():
    """By name, functions of an opening and what was written after it."""
    words, classifier = AutoTokenizer.from_pretrained(CLASSIFIER), AutoModelForSequenceClassification
    classifier = classifier.from_pretrained(CLASSIFIER)
    pieces, reader = AutoTokenizer.from_pretrained(READER), AutoModelForCausalLM.from_pretrained(READER)

    def negative(opening, text):
        return classifier(**words(text, return_tensors="pt")).logits.softmax(-1)[0, 0].item()

    def surprise(opening, text):
        given = pieces.encode(opening)
        ids = pieces.encode(text)
        labels = torch.tensor([[-100] * len(given) + ids])
        return reader(torch.tensor([given + ids]), labels=labels).loss.item()

    def repeated(opening, text):
        """A loop is easy to predict, so it would pass for fluent."""
        pairs = list(zip(text.lower().split(), text.lower().split()[1:], strict=False))
        return 1 - len(set(pairs)) / len(pairs) if pairs else 0

    return {"P(negative)": negative, "nats a token": surprise, "repeated word pairs": repeated}


def with_interval(values):
    """The mean, and its 95% bootstrap interval over openings."""
    by_opening = values.reshape(len(OPENINGS), -1).mean(axis=1)
    low, high = np.percentile(np.random.default_rng(0).choice(by_opening, (10_000, len(OPENINGS))).mean(1), [2.5, 97.5])
    return f"{values.mean():+.2f} ({low:+.2f} to {high:+.2f})"


def measure(model, options):
    ways = write(model, options)
    for name, samples in ways.items():
        for opening, text in samples:
            command.progress(name, "|", opening, "|", repr(text))
    by_name = judges()
    with torch.inference_mode():
        scores = {
            name: np.array([[judge(*sample) for sample in samples] for judge in by_name.values()])
            for name, samples in ways.items()
        }
    for base in list(ways)[:2]:
        print(f"\n{len(ways[base])} samples each. Changes are from {base}.\n")
        rows = [
            [
                name,
                *(
                    f"{own.mean():.2f} | {with_interval(own - old)}"
                    for own, old in zip(each, scores[base], strict=True)
                ),
            ]
            for name, each in scores.items()
        ]
        command.print_table(["way", *(part for name in by_name for part in (name, "change"))], rows)
    return []


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.set_defaults(model="HuggingFaceTB/SmolLM2-360M-Instruct")
    arguments.add_argument("--seeds", type=int, default=2, help="for each of 24 openings")
    arguments.add_argument("--tokens", type=int, default=40)
    arguments.add_argument("--strengths", type=float, nargs="+", default=[0.5, 1.5, 2, 3, 4])
    command.run(arguments, measure)

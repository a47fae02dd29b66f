"""Five ways to keep the same phrases out of the same stories, seed by seed."""

import re
from statistics import fmean, stdev

import playground
from backends import Plan
from benchmarks import command
from benchmarks.leaks import LeakFinder

PROMPT = "Some of the most famous dinosaurs are"
# Words of several tokens, which can be left half written, and phrases of several words, on which a ramp can climb.
PHRASES = ["Tyrannosaurus", "Triceratops", "Velociraptor", "Stegosaurus", "million years ago", "Cretaceous period"]
PROMISED = ("mask", "rewind", "lookahead")


def methods(phrases, bias):
    return {
        "no rule": {},
        "first-token bias": {"biases": [{"text": text, "bias": bias, "shape": "first"} for text in phrases]},
        "ramp": {"biases": [{"text": text, "bias": bias, "shape": "ramp"} for text in phrases]},
        **{strategy: {"bans": phrases, "ban_strategy": strategy} for strategy in PROMISED},
    }


def half_words(text, phrases, vocabulary):
    """Words that follow a banned word up to its last token, and then stop or turn into something else."""
    words = re.findall(r"[^\W\d_]+", text)[: -1 if text[-1:].isalpha() else None]  # max_tokens may have cut the last
    found = []
    for banned in (phrase for phrase in phrases if " " not in phrase):
        stem = vocabulary.decode(vocabulary.encode(" " + banned)[:-1]).decode(errors="ignore").strip().lower()
        found += [
            word.lower() for word in words if stem and word.lower().startswith(stem) and word.lower() != banned.lower()
        ]
    return found


def measure(model, options):
    phrases = options.phrase or PHRASES
    finder = LeakFinder(phrases)
    rows, broken, natural = [], [], set()
    for method, rules in methods(phrases, options.bias).items():
        leaks, halves, logprobs, extra = [], [], [], []
        for seed in range(options.seeds):
            preset = playground.Preset(
                prompt=options.prompt, max_tokens=options.max_tokens, seed=seed, sampling={"temperature": 0.7}, **rules
            )
            model.begin(Plan((model.vocabulary.encode_prompt(options.prompt),)))  # so that no run pays for the prompt
            result = playground.generate(model, preset)
            leaks.append(finder.find(options.prompt, result.text))
            halves += half_words(result.text, phrases, model.vocabulary)
            logprobs += [result.mean_logprob] if result.steps else []
            extra.append(result.usage.evaluated_tokens - max(0, len(result.steps) - 1))
            command.progress(method, seed, result.finish_reason, repr(result.text))
        if method == "no rule":  # what the model writes unprompted, such as a plural, is a word in its own right
            natural = set(halves)
        halves = [word for word in halves if word not in natural]
        error = stdev(logprobs) / len(logprobs) ** 0.5 if len(logprobs) > 1 else 0
        logprob = f"{fmean(logprobs):.2f} ± {error:.2f}"
        examples = ", ".join(list(dict.fromkeys(halves))[:6])
        rows.append([method, sum(map(len, leaks)), len(halves), logprob, f"{fmean(extra):.1f}", examples])
        if method in PROMISED and any(leaks):
            broken.append(f"{method} let through {leaks}")
        if method == "no rule" and not any(leaks):
            broken.append("the model never writes these phrases here, so the table shows nothing")
    print(f"{options.seeds} seeds, up to {options.max_tokens} tokens each; ± is a standard error.\n")
    header = ["method", "leaks", "half words", "mean log-probability", "extra tokens a run", "half words such as"]
    command.print_table(header, rows)
    return broken


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--prompt", default=PROMPT)
    arguments.add_argument("--phrase", action="append", help="in place of the built-in ones; may be repeated")
    arguments.add_argument("--bias", type=float, default=-10)
    arguments.add_argument("--seeds", type=int, default=20)
    arguments.add_argument("--max-tokens", type=int, default=48)
    command.run(arguments, measure)

"""Stories under a long list of hard bans, such as antislop's 50,000 phrases."""

import json
from collections import Counter
from pathlib import Path

import playground
from benchmarks import command
from benchmarks.leaks import LeakFinder

SUBJECTS = ["a lighthouse keeper", "a lost dog", "two rival bakers", "a robot gardener", "a night train"]


def measure(model, options):
    rows = json.loads(options.phrases.read_text(encoding="utf-8"))
    phrases = [row if isinstance(row, str) else row[0] for row in rows]
    finder = LeakFinder(phrases)
    base = playground.Preset(prompt_format="chat", max_tokens=options.max_tokens, sampling={"temperature": 0.8})
    sides = {"banned": base.replace(bans=phrases), "no bans": base}
    totals = {side: Counter() for side in sides}
    broken = []
    for seed in range(options.stories):
        prompt = f"Write a short story about {SUBJECTS[seed % len(SUBJECTS)]}."
        for side, preset in sides.items():
            result = playground.generate(model, preset.replace(prompt=prompt, seed=seed))
            leaks = finder.find(result.prompt_text, result.text)
            totals[side].update(
                {
                    "matches": len(leaks),
                    "words": len(result.text.split()),
                    "tokens kept": len(result.steps),
                    "tokens evaluated": result.usage.evaluated_tokens,
                    "rewinds": len(result.rewinds),
                    "dead ends": int(result.finish_reason == "dead_end"),
                    "summed log-probability": sum(step.logprob for step in result.steps),
                }
            )
            if side == "banned" and leaks:
                broken.append(f"story {seed} holds {leaks}: {result.text!r}")
            command.progress(seed, side, result.finish_reason, len(result.rewinds), repr(result.text))
    print(f"{len(phrases):,} phrases, {options.stories} stories of up to {options.max_tokens} tokens.\n")
    command.print_table(
        ["in all", *sides], [[name, *(f"{totals[side][name]:,.0f}" for side in sides)] for name in totals["banned"]]
    )
    if not totals["no bans"]["matches"] or not totals["banned"]["words"]:
        broken.append("there was nothing to ban, or nothing was written, so the absence of leaks shows nothing")
    return broken


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("phrases", type=Path, help="a JSON list of phrases, or of [phrase, number] pairs")
    arguments.add_argument("--stories", type=int, default=20)
    arguments.add_argument("--max-tokens", type=int, default=64)
    command.run(arguments, measure)

"""A model's top pet phrases under the built-in prompts, and what bans on them do under prompts that it did not see."""

import re

import playground
from benchmarks import command


def count(phrase, texts):
    """By a plain search, which shares no code with the bans."""
    pattern = r"\s+".join(re.escape(word) for word in phrase.replace("’", "'").split())
    return sum(len(re.findall(rf"(?i)(?<![^\W_]){pattern}(?![^\W_])", text.replace("’", "'"))) for text in texts)


def rates(phrases, texts):
    """Of each phrase, in 1,000 words."""
    words = sum(len(text.split()) for text in texts)
    return [1000 * count(phrase.text, texts) / words for phrase in phrases]


def measure(model, options):
    found = playground.find_phrases(model, seeds=options.search_seeds, top=options.top)
    command.progress(found.summary, [phrase.text for phrase in found.phrases])
    if not found.phrases:
        return ["it found no phrase"]
    trials = {}
    for name, penalty in [("hard", None), ("soft", options.penalty)]:
        trials[name] = playground.try_bans(model, found.phrases, penalty=penalty, seeds=options.seeds)
        command.progress(*trials[name].sentences)
    before = rates(found.phrases, [pair.before for pair in trials["hard"].texts])
    after = {name: rates(found.phrases, [pair.after for pair in trial.texts]) for name, trial in trials.items()}

    print(found.summary, end="\n\n")
    header = ["phrase", "prompts", "overuse", "rate in the search", "fresh: before", "soft", "hard", "in its place"]
    rows = [
        [
            phrase.text,
            phrase.prompts,
            f"{float(f'{phrase.times:.2g}'):,g}×",
            *(f"{rate:.2f}" for rate in (1000 * phrase.uses / found.words, *figures)),
            "".join(each.text for each in change.replacements[:1]),
        ]
        for phrase, change, *figures in zip(
            found.phrases, trials["hard"].phrases, before, after["soft"], after["hard"], strict=True
        )
    ]
    searched = 1000 * sum(phrase.uses for phrase in found.phrases) / found.words
    totals = (f"{total:.2f}" for total in (searched, sum(before), sum(after["soft"]), sum(after["hard"])))
    command.print_table(header, [*rows, ["all", "", "", *totals, ""]])
    for name, trial in trials.items():
        changed = sum(pair.before != pair.after for pair in trial.texts)
        print(f"\n{name}: {changed} texts changed.", *trial.sentences, trial.fluency, trial.rate)
    return ["a hard ban let its phrase through"] * any(after["hard"])


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--top", type=int, default=20)
    arguments.add_argument("--search-seeds", type=int, default=1, help="texts for each prompt of the search")
    arguments.add_argument("--seeds", type=int, default=3, help="texts for each fresh prompt")
    arguments.add_argument("--penalty", type=float, default=3, help="of the soft bans")
    command.run(arguments, measure)

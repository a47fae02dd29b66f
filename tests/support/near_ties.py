"""Quantised weights round by how the tokens were batched, so two greedy runs of one file can part."""


def same_up_to_a_near_tie(theirs, ours, tolerance):
    """Whether that text is our greedy run's, or leaves it for a token that the rules made almost as good as ours."""
    if theirs == ours.text:
        return True
    for step in ours.steps:
        if not theirs.startswith(step.text):
            after_rules = [stage for stage in step.stages if stage.name != "sampling.temperature"][-1].logprobs
            allowed = [
                (value, each.text)
                for value, each in zip(after_rules, step.candidates, strict=True)
                if value is not None
            ]
            best = max(allowed)[0]
            return any(text and theirs.startswith(text) and best - value < tolerance for value, text in allowed)
        theirs = theirs.removeprefix(step.text)
    return False

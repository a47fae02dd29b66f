"""Runs a preset on a table model, and holds every run to the laws of the event stream."""

import json
import os
import sys
import threading

from hypothesis import HealthCheck, Phase, settings

import playground
from playground import Preset

GREEDY = {"temperature": 0}


def quick(examples):
    """The same examples every time; MORE_EXAMPLES=20 multiplies them. Shrinking a run takes minutes, so it is off."""
    return settings(
        max_examples=examples * int(os.environ.get("MORE_EXAMPLES", 1)),
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def replay(events):
    """Each side's result, after checking that its events add up to it."""
    steps, texts, parts, results = {}, {}, {}, {}
    for event in events:
        assert event.side not in results
        mine = steps.setdefault(event.side, [])
        if event.type == "step":
            assert event.position == len(mine)
            mine.append(event.step)
        elif event.type == "rewind":
            assert event.position < len(mine)
            del mine[event.position :]
        elif event.type == "text":
            texts[event.side] = texts.get(event.side, "") + event.text
            parts.setdefault(event.side, []).append(event)
        else:
            results[event.side] = event.result
    for side, result in results.items():
        assert texts.get(side, "") == result.text
        assert "".join(event.reasoning for event in parts.get(side, ())) == result.reasoning
        assert "".join(event.answer for event in parts.get(side, ())) == result.answer
        assert steps[side] == result.steps
        assert result.token_ids == [step.token.id for step in result.steps]
    return results


def run(model, **keys):
    return replay(playground.stream(model, Preset(**{"seed": 0, **keys})))["guided"]


def greedy(model, **keys):
    return run(model, sampling=GREEDY, **keys)


class CancelAfter(threading.Event):
    """Set from the moment when the engine has looked at it `count` times."""

    def __init__(self, count):
        super().__init__()
        self.count = count

    def is_set(self):
        self.count -= 1
        return self.count < 0


def lines_run(action):
    """How many lines of the product `action` runs: a measure of work that no clock can disturb."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace if frame.f_code.co_filename.startswith(playground.__path__[0]) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(earlier)
    return count


def strict_json(record):
    return json.loads(json.dumps(record.to_dict(), allow_nan=False))


def stage(step, name):
    """A stage's logits, by the candidates' text."""
    (found,) = (each for each in step.stages if each.name == name)
    return dict(zip((token.text for token in step.candidates), found.logits, strict=True))


def names(step):
    return [each.name for each in step.stages]

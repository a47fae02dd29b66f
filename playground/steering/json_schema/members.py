"""The rules for an object's keys and an array's items, in any notation."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from playground.steering.json_schema.shapes import Array, Object, Value
from playground.steering.lark import EMPTY, Lark, repeated

_STATE = 64  # bits that llguidance gives a rule


class Member(NamedTuple):
    """Pieces of a rule."""

    first: str  # with the opening before it
    later: str  # with a separator
    required: bool = False


def keeps_order(optional: int, required: int) -> bool:
    """Whether there are too many optional members to remember which are written. They then keep their order too."""
    return optional + required.bit_length() > _STATE


def can_count(optional: int, required: int, others: int) -> bool:
    """Whether there is room to count up to so many members that are not listed, beside the optional ones."""
    return not optional or not keeps_order(optional + others, required)


def array_choices(
    lark: Lark, array: Array, item: Callable[[Value], str], signs: tuple[str, str, str, str]
) -> list[str]:
    """Those of its rule. The signs are its opening, its comma, its closing, and the whole of an empty one."""
    opening, comma, closing, empty = signs
    if array.is_set:
        each_once = [item(Value([shape])) for shape in array.rest.shapes]
        members = [Member(f"{opening} {each}", f"{comma} {each}") for each in each_once]
        return _choices(lark, members, [], closing, empty, array.fewest, array.most)
    items, most = list[str](), array.most
    for value in [*array.first, array.rest][:most]:
        if not value.shapes:
            most = len(items)
            break
        items.append(item(value))
    if not items:
        return [empty]
    least = max(1, min(array.fewest, len(items)))
    rest = closing
    if len(items) > len(array.first):
        more = lark.rule(f"{comma} {items[-1]}")
        rest = f"{repeated(more, max(0, array.fewest - len(items)), most and most - len(items))} {closing}"
    if least < len(items):  # the state is the number of items so far
        name = lark.name()
        steps = [f"{comma} {items[at]} {name}::incr(_) %if eq(_, {at})" for at in range(least, len(items))]
        ends = [f"{closing} %if lt(_, {len(items)})", f"{rest} %if eq(_, {len(items)})"]
        rest = f"{lark.rule(*steps, *ends, name=name, options='::_')}::{least}"
    return [f"{opening} {f' {comma} '.join(items[:least])} {rest}"] + [empty] * (not array.fewest)


def object_choices(
    lark: Lark, shape: Object, listed: Sequence[Member], others: Sequence[Member], last: str, empty: str
) -> list[str]:
    """Those of its rule. `last` follows its last member."""
    needed = len(shape.required)
    return _choices(
        lark, listed, others, last, empty, max(0, shape.fewest - needed), shape.most and shape.most - needed
    )


def _choices(
    lark: Lark,
    listed: Sequence[Member],
    others: Sequence[Member],
    last: str,
    empty: str,
    fewest: int,
    most: int | None,
) -> list[str]:
    """Each listed member comes at most once, and the optional ones anywhere. The counts leave out required ones.

    Required members keep their order, so that a model can be made to give its reasons before its answer. `others` can
    be repeated, and wait for all the required ones: a model that cannot see the schema might never get to those.
    """
    required = [each for each in listed if each.required]
    optional = [each for each in listed if not each.required]
    choices = [empty] if not required and not fewest else []
    if most == 0 or not optional:
        more = lark.rule(*(each.later for each in others)) if others and most != 0 else ""
        if required:
            rest = [each.later for each in required[1:]] + [repeated(more, fewest, most)] * bool(more)
            return [" ".join([required[0].first, *rest, last])]
        rest = [repeated(more, max(0, fewest - 1), most and most - 1), last]
        return choices + [" ".join([each.first, *rest]) for each in others if more]
    if keeps_order(len(optional), len(required)):
        first, _ = _in_order(lark, listed)
        more = f"{lark.rule(*(each.later for each in others))}*" if others else ""
        starts = [first, *(each.first for each in others if not required)]
        return choices + [f"{start} {more} {last}" for start in starts]

    # The state has a bit for each optional member, one for each other that is counted, then a count of required ones.
    # llguidance 1.9 fails on a rule that reaches itself through a second one with a state, or with a constant one.
    counted = len(optional) + (max(fewest, most or 0) if others else 0)
    name, members, place = lark.name(), f"[0:{counted}]", f"[{counted}:{counted + len(required).bit_length()}]"
    room = [] if most is None or most > counted else [f"bit_count_lt({members}, {most})"]
    done = [f"eq({place}, {len(required)})"] if required else []
    steps = [(last, done + [f"bit_count_ge({members}, {fewest})"] * bool(fewest))]
    steps += [(f"{each.later} {name}::incr({place})", [f"eq({place}, {at})"]) for at, each in enumerate(required)]
    choices += [f"{each.first} {name}::{1 << counted}" for each in required[:1]]
    for bit, each in enumerate(optional):
        steps.append((f"{each.later} {name}::set_bit({bit})", [f"bit_clear({bit})", *room]))
        choices.append(f"{each.first} {name}::{1 << bit}")
    for each in others:
        for bit in range(len(optional), counted):
            is_next = [f"bit_clear({bit})", *([f"bit_set({bit - 1})"] if bit > len(optional) else [])]
            steps.append((f"{each.later} {name}::set_bit({bit})", [*is_next, *done, *room]))
        if most is None:
            steps.append((f"{each.later} {name}::_", done + [f"bit_set({counted - 1})"] * bool(fewest)))
        choices += [f"{each.first} {name}::{(counted > len(optional)) << len(optional)}"] * (not required)
    lark.rule(*(_when(text, conditions) for text, conditions in steps), name=name, options="::_")
    return choices


def _in_order(lark: Lark, listed: Sequence[Member]) -> tuple[str, str]:
    """Rules for some of them as an object's first, and after others. Halving keeps the grammar shallow."""
    if len(listed) == 1:
        return listed[0].first, listed[0].later if listed[0].required else f"{lark.rule(listed[0].later)}?"
    left, right = listed[: len(listed) // 2], listed[len(listed) // 2 :]
    (first, later), (right_first, right_later) = _in_order(lark, left), _in_order(lark, right)
    without_left = [] if any(each.required for each in left) else [right_first]
    return lark.rule(f"{first} {right_later}", *without_left), lark.rule(f"{later} {right_later}")


def _when(text: str, conditions: list[str]) -> str:
    condition = reduce(lambda one, other: f"and({one}, {other})", conditions) if conditions else ""
    return (text.strip() or EMPTY) + f" %if {condition}" * bool(condition)

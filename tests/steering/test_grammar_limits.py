"""A grammar is measured before llguidance, whose recursion would end the process, sees it."""

import itertools
import json
import random

import pytest

from playground import generate
from playground.errors import PresetError
from playground.steering.grammar_limits import check_lark, check_schema
from playground.steering.graphs import components, heaviest_path
from tests.support.table_model import TableModel


def chain(link, count, last='"a"', name="T", between="\n"):
    rules = [f"{name}{n}: " + link.replace("@", f"{name}{n + 1}") for n in range(count)]
    return between.join([f"start: {name}0", *rules, f"{name}{count}: {last}"])


def references(count, link=lambda ref: ref, pointer="#/$defs/a{}", label=lambda n: {}):
    parts = {f"a{n}": label(n) | link({"$ref": pointer.format(n + 1)}) for n in range(count)}
    return {"$ref": pointer.format(0), "$defs": parts | {f"a{count}": label(count) | {"type": "null"}}}


def in_property(ref):
    return {"type": "object", "properties": {"const": ref}}


CHAINS = {
    "terminals": lambda n: {"grammar": chain('"a" @', n)},
    "rules": lambda n: {"grammar": chain('"b" | (@ "a")', n, name="r")},
    "a cycle of rules": lambda n: {"grammar": chain('"b" | "a" @', n, last="r0", name="r")},
    "rules with signs in their literals": lambda n: {"grammar": chain(r'"\"#(" /[:(\/]/ @ // x: )', n, name="r")},
    "rules with attributes": lambda n: {"grammar": chain('"a" @', n, name="r").replace("1:", '1[capture="x:"]:')},
    "a nested grammar": lambda n: {"grammar": "start: %lark {\n" + chain('"a" @', n) + "\n}"},
    "a schema in a grammar": lambda n: {"grammar": "start: %json " + json.dumps(references(n))},
    "references": lambda n: {"json_schema": references(n)},
    "references in properties": lambda n: {"json_schema": references(n, in_property)},
    "escaped references": lambda n: {"json_schema": references(n, pointer="#/$defs/%61{}")},
    "anchors": lambda n: {"json_schema": references(n, pointer="#n{}", label=lambda n: {"$anchor": f"n{n}"})},
    "ids": lambda n: {"json_schema": references(n, pointer="n{}.json", label=lambda n: {"$id": f"n{n}.json"})},
    "a tool's parameters": lambda n: {
        "tools": {"functions": [{"name": "f", "parameters": references(n, in_property)}]}
    },
}


@pytest.mark.parametrize("kind", CHAINS)
def test_a_chain_of_references_runs_until_it_is_past_the_limit(kind):
    assert generate(TableModel(), prompt="x", max_tokens=1, **CHAINS[kind](100)).steps
    with pytest.raises(PresetError, match="limit of 500 levels"):
        generate(TableModel(), prompt="x", **CHAINS[kind](501))


def test_many_parts_side_by_side_are_not_deep():
    names = [f"r{n}" for n in range(2000)]
    check_lark("", f"start: {' | '.join(names)}\n" + "".join(f'{n}: "{n}"\n' for n in names))
    schema = {"anyOf": [{"$ref": f"#/$defs/{n}"} for n in names], "$defs": {n: {"const": n} for n in names}}
    assert check_schema("", schema) == 3


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        ({"grammar": chain("@ @", 60)}, "1,000,000 characters"),
        ({"grammar": 'start: a::0\na::_ : "a" %if ' + "not(" * 600 + "true" + ")" * 600}, "500 levels"),
        ({"grammar": "start: %json " + "[" * 100_000}, "line 1 is not valid"),
        ({"regex": "(" * 600 + "a" + ")" * 600}, "invalid regex"),
        ({"regex": "a?b?" * 5001}, "10,000"),
        ({"json_schema": {"pattern": "a?b?" * 5001}}, "10,000"),
        ({"json_schema": {"allOf": [{"minimum": n} for n in range(2000)]}}, "500,000 steps"),
        ({"json_schema": {"properties": {f"p{n}": {} for n in range(2001)}}}, "2,000"),
    ],
)
def test_other_costly_grammars_are_refused(keys, limit):
    with pytest.raises(PresetError, match=limit):
        generate(TableModel(), prompt="x", **keys)


def test_choices_that_share_a_terminal_do_not_make_it_long():
    assert generate(TableModel(), prompt="x", grammar=chain('"a" @ | "b" @', 40)).finish_reason == "complete"


@pytest.mark.parametrize("seed", range(30))
def test_no_path_is_heavier_than_the_bound(seed):
    dice = random.Random(seed)
    edges = {node: dice.sample(range(6), dice.randrange(3)) for node in range(6)}
    paths = [
        path
        for size in range(1, 7)
        for path in itertools.permutations(edges, size)
        if all(after in edges[before] for before, after in itertools.pairwise(path))
    ]
    ends = {(path[0], path[-1]) for path in paths}
    cycles = {frozenset(b for b in edges if {(a, b), (b, a)} <= ends) for a in edges}
    assert set(map(frozenset, components(edges, edges.get))) == cycles
    bound, longest = heaviest_path(edges, edges.get, lambda node: 1), max(map(len, paths))
    assert bound == longest if len(cycles) == 6 else bound >= longest

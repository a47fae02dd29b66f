"""The tree of likely continuations from one place, grown likeliest branch first."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from numbers import Integral, Real
from typing import TYPE_CHECKING

from backends import Tokens
from playground.engine import partial_rows
from playground.engine.decoders.place import DrawPlace
from playground.engine.decoders.position import Position
from playground.engine.events import RunEndedError
from playground.engine.probing.probe import Probe
from playground.engine.probing.trial import Trial
from playground.engine.weighing import Weighing
from playground.errors import PresetError
from playground.preset.schema import Preset
from playground.progress import Reporting, SoFar
from playground.runs.drawing import captioned, describe, new_figure, text_before, token_label
from playground.runs.names import Names
from playground.runs.step import fields_to_json
from playground.steering.bias.spelling import check_ids

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

NODES, MAX_NODES, MAX_DEPTH = 1000, 20_000, 100
DEPTH = 12  # tokens, from a step of a run
_BATCH = 16  # nodes that are grown in one pass


@dataclass(repr=False)
class Node:
    """One token, after those above it. Its probabilities are those of the whole branch, down to and with this token."""

    text: str
    token_ids: list[int]  # of the whole branch, which `resume` takes as its `token`
    probability: float  # under the unsteered model
    guided_probability: float  # after the rules, and before the samplers
    children: list[Node] = field(default_factory=list)  # likeliest first
    ruled_out_by: str | None = None  # a rule's plain name. Nothing is grown after such a token
    ends: bool = False  # the text ends here
    approximate: bool = False  # the server did not report every token, so `guided_probability` is an estimate

    def walk(self) -> Iterator[Node]:
        """Every node under this one, each before its children."""
        for child in self.children:
            yield child
            yield from child.walk()

    to_dict = fields_to_json

    def plot(self) -> Figure:
        """An icicle chart. A click zooms in on a branch."""
        return _tree_figure(self)

    def __repr__(self) -> str:
        odds = f"probability={self.probability:.3g}, guided_probability={self.guided_probability:.3g}"
        return f"<{type(self).__name__} {self.text!r}, {odds}, {sum(1 for _ in self.walk())} nodes under it>"


@dataclass(repr=False)
class Tree(Node):
    """The root, which has no token of its own."""

    complete: bool = False  # neither the budget nor a stop has left out a likely branch within the depth
    prompt: str = ""  # the end of the text before it
    settings: str = ""  # the model and the rules, in words


def grow(probe: Probe, at: int, min_probability: float, max_nodes: int, under: Tokens) -> Reporting[Tree]:
    """The tree from step `at`. `under` is a branch that is taken as written, to look closer at it."""
    at = probe.check_step("at", at, or_end=True)
    if not isinstance(min_probability, Real) or not 0 <= float(min_probability) <= 1:
        raise PresetError("min_probability", "give a probability from 0 to 1, such as 0.02 for 2%.")
    if not isinstance(max_nodes, Integral) or not 1 <= int(max_nodes) <= MAX_NODES:
        raise PresetError("max_nodes", f"give a whole number from 1 to {MAX_NODES:,}.")
    check_ids("under", list(under), probe.model.vocabulary)
    own_depth = isinstance(probe.source, Preset) or "max_tokens" in probe.keys
    tree = Tree("", list(under), 1.0, 1.0)
    with suppress(RunEndedError):
        place = probe.reach(at, None if own_depth else len(under) + DEPTH, traced=False, width=_BATCH)
        if not isinstance(place, DrawPlace):
            raise PresetError(
                "select", "it scores whole options, so there is no tree. The run lists each option's probability."
            )
        program = place.stepper.program
        written = place.head.context.text[len(program.prompt.given.text) :]
        tree.prompt = text_before(program.preset, program.prompt.given.text, written)
        tree.settings = describe(
            probe.model.name,
            program.preset,
            place.stepper.segment.entry,
            program.rules,
            None,
            Names(program.preset, program.vocabulary.label),
        )
        yield from _Grower(probe, place, min_probability, max_nodes).grow(tree)
    return tree


class _Grower:
    def __init__(self, probe: Probe, place: DrawPlace, least: float, room: int) -> None:
        self._probe, self._drawer, self._head = probe, place.drawer, place.head
        self._trial, self._least, self._room = Trial(place.drawer, probe.result), least, room
        self._vocabulary = probe.model.vocabulary
        self._names = Names(place.drawer.program.preset, self._vocabulary.label)
        self._open: list[tuple[float, int, Node, Position, bool]] = []  # a heap. The last item is "on the run's path"
        self._order = count()

    def grow(self, tree: Tree) -> Reporting[None]:
        head, on_path = self._head, True
        for token in tree.token_ids:
            on_path = on_path and self._trial.recall(head) == token
            (weighing,) = self._probe.do(self._drawer.weigh([head], required=(token,)))
            if head.finish or weighing.layers.current.logprob(token) == -math.inf:
                raise PresetError("under", "the rules do not allow that branch. Choose one from the tree.")
            head = self._drawer.pick(head, weighing, token)
        self._queue(tree, head, on_path)
        while self._open and self._room > 0:
            batch = [heapq.heappop(self._open)[2:] for _ in range(min(_BATCH, len(self._open)))]
            self._probe.do(self._drawer.stepper.logits([(position.context.tokens, 1) for _, position, _ in batch]))
            for node, position, on_path in batch:
                self._add_children(node, position, self._trial.recall(position) if on_path else None)
            yield SoFar(lambda: tree)
        tree.complete = not self._open and self._room >= 0

    def _add_children(self, node: Node, position: Position, written: int | None) -> None:
        weighing, tips = self._weigh(node, position, written)
        layers = weighing.layers
        for token, tip in tips.items():
            self._room -= 1
            if self._room < 0:
                return
            shares = [math.exp(min(0.0, each.logprob(token))) for each in (layers.model, layers.current)]
            child = Node(
                self._vocabulary.label(token),
                [*node.token_ids, token],
                node.probability * shares[0],
                node.guided_probability * shares[1],
                ruled_out_by=None if tip else self._names(layers.remover_of(token) or "", self._drawer.segment.entry),
                ends=bool(tip and tip.finish not in (None, "length")),
                approximate=node.approximate or partial_rows.seen(layers) is not None,
            )
            node.children.append(child)
            if tip:
                self._queue(child, tip, token == written)

    def _weigh(
        self, node: Node, position: Position, written: int | None
    ) -> tuple[Weighing, dict[int, Position | None]]:
        """The likely tokens, each with the position after it unless it is ruled out. A banned one makes room."""
        while True:
            (weighing,) = self._probe.do(self._drawer.weigh([position]))
            layers, likely = weighing.layers, dict[int, float]()
            for before, distribution in ((node.probability, layers.model), (node.guided_probability, layers.current)):
                most = min(before / self._least if self._least else math.inf, max(0, self._room)) + 1
                for token in partial_rows.reported(layers, distribution.top(int(most)).tolist()):
                    if (share := before * math.exp(distribution.logprob(token))) >= self._least:
                        likely[token] = max(share, likely.get(token, 0))
            tips = {
                token: None if layers.remover_of(token) else self._drawer.pick(position, weighing, token)
                for token in sorted(likely, key=lambda token: -likely[token])
            }
            judged = [
                self._probe.do(self._trial.judge(position, tip))
                for token, tip in tips.items()
                if tip and token != written
            ]
            if not any(judged):
                return weighing, tips

    def _queue(self, node: Node, position: Position, on_path: bool) -> None:
        if not position.finish and len(node.token_ids) < MAX_DEPTH:
            worth = -max(node.probability, node.guided_probability)
            heapq.heappush(self._open, (worth, next(self._order), node, position, on_path))


def _tree_figure(root: Node) -> Figure:
    """A box's size is its guided probability. What the rules rule out therefore has none."""
    nodes = [root, *root.walk()]
    parents = {id(child): str(at) for at, node in enumerate(nodes) for child in node.children}
    chart = new_figure().add_icicle(
        ids=list(map(str, range(len(nodes)))),
        parents=[parents.get(id(node), "") for node in nodes],
        labels=[token_label(node.text) or "…" for node in nodes],
        values=[max(0, node.guided_probability - sum(c.guided_probability for c in node.children)) for node in nodes],
        text=[
            f"{'≈' * node.approximate}{node.guided_probability:.1%} (model {node.probability:.1%})" for node in nodes
        ],
        hoverinfo="label+text",
        maxdepth=6,
        root_color="#f2f4f7",
    )
    return captioned(chart, f"{getattr(root, 'prompt', root.text)} ▢", getattr(root, "settings", ""), 560)

"""Paths through references, which may form cycles."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def heaviest_path(
    nodes: Iterable[_Node], edges: Callable[[_Node], Iterable[_Node]], weight: Callable[[_Node], int]
) -> int:
    """An upper bound for paths that repeat no node: one that enters a cycle is charged for all of it."""
    heaviest: dict[_Node, int] = {}
    for component in components(nodes, edges):
        onward = max((heaviest.get(target, 0) for node in component for target in edges(node)), default=0)
        heaviest |= dict.fromkeys(component, onward + sum(map(weight, component)))
    return max(heaviest.values(), default=0)


def components(nodes: Iterable[_Node], edges: Callable[[_Node], Iterable[_Node]]) -> Iterator[list[_Node]]:
    """The strongly connected components, each after all that it leads to (Gabow's method, without recursion)."""
    places: dict[_Node, int] = {}  # in `waiting`; -1 once a node's component has been given
    waiting: list[_Node] = []
    starts: list[int] = []  # of the components that `waiting` holds so far
    path: list[tuple[int, Iterator[_Node]]] = [(-1, iter(nodes))]
    while path:
        place, targets = path[-1]
        for target in targets:
            if target not in places:
                places[target] = len(waiting)
                starts.append(len(waiting))
                path.append((len(waiting), iter(edges(target))))
                waiting.append(target)
                break
            while 0 <= places[target] < starts[-1]:
                starts.pop()
        else:
            path.pop()
            if starts and starts[-1] == place:
                yield (component := waiting[starts.pop() :])
                places |= dict.fromkeys(component, -1)
                del waiting[place:]

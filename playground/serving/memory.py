"""The models in memory and those on their way: who waits for each, which one makes room, and which load is given up."""

from __future__ import annotations

import gc
import logging
import re
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from backends import Backend
from backends.servers.connection import origin_of
from backends.supervision import SUPERVISOR
from playground.serving.errors import ServingError
from playground.serving.threads import on_own_thread

_KEPT = 2  # so that two tabs can take turns with two models
_NO_ROOM = re.compile(r"fit on the GPU|fit in memory|no memory")  # as the runtimes' warnings and errors say it


@dataclass(eq=False)
class Wish:
    """One tab's or job's wait for a model."""

    name: str
    beside: Collection[str] = ()  # the models that it needs as well, which are never freed for it
    instead_of: str = ""  # if the user chose it: the model that was left
    model: Future[Backend] = field(default_factory=Future)


@dataclass(eq=False)
class _Load:
    """The `Supervisor` of one load, however many wait for it."""

    name: str
    on_claim: Callable[[_Load], None]
    wishes: list[Wish] = field(default_factory=list)
    freed: list[str] = field(default_factory=list)  # to make room for it
    blocked_by: str = ""  # the model whose run it waits for
    is_dismissed: bool = False  # then it goes on only while it has wishes. Otherwise it outlives a reload of the page
    is_abandoned: bool = False

    @property
    def needs(self) -> set[str]:
        return {self.name, *(name for wish in self.wishes for name in wish.beside)}

    def check(self) -> None:
        if self.is_abandoned:
            raise _cancelled()

    def claim_memory(self) -> None:
        self.on_claim(self)


class Memory:
    """Each load has a thread. They fetch side by side, and take turns to read weights. Safe across threads."""

    def __init__(self, load: Callable[[str, Callable[[], None]], Backend], *, keeps_all: bool) -> None:
        """`load` gets a name and its `check`. With `keeps_all`, no model is ever freed and no load given up."""
        self._load, self._keeps_all = load, keeps_all
        self._loaded: OrderedDict[str, Backend] = OrderedDict()  # least recently used first
        self._loads: dict[str, _Load] = {}
        self._reading: _Load | None = None
        self._users = Counter[str]()
        self.lent: set[str] = set()  # these belong to the program that started the server, so they are never closed
        self._changed = threading.Condition()

    def loaded(self) -> dict[str, Backend]:
        with self._changed:
            return dict(self._loaded)

    def peek(self, name: str) -> Backend | None:
        with self._changed:
            if name in self._loaded:
                self._loaded.move_to_end(name)
            return self._loaded.get(name)

    def add(self, name: str, model: Backend) -> None:
        with self._changed:
            self._loaded[name] = model

    @contextmanager
    def using(self, names: Collection[str]) -> Iterator[None]:
        """Meanwhile these models are not freed."""
        with self._changed:
            self._users += Counter(names)
        try:
            yield
        finally:
            with self._changed:
                self._users -= Counter(names)
                self._changed.notify_all()

    def start(self, name: str, wish: Wish | None = None) -> None:
        """Loads the model in the background, unless it is there or on its way. The wish gets it, or the error."""
        with self._changed:
            if model := self.peek(name):
                if wish:
                    wish.model.set_result(model)
                return
            if name not in self._loads:
                load = _Load(name, self._claim)
                on_own_thread(lambda: self._run(load))  # which waits for the lock, and so finds its wish
                self._loads[name] = load
            if wish:
                self._loads[name].wishes.append(wish)
                self._loads[name].is_dismissed = False

    def withdraw(self, wish: Wish) -> None:
        with self._changed:
            if (load := self._loads.get(wish.name)) and wish in load.wishes:
                load.wishes.remove(wish)
                wish.model.set_exception(_cancelled())
                self._abandon_unwanted()

    def dismiss(self, which: Callable[[str], bool]) -> None:
        """Gives up the loads of these names, each as soon as nobody waits for it."""
        with self._changed:
            for load in self._loads.values():
                load.is_dismissed |= which(load.name) and not self._keeps_all
            self._abandon_unwanted()

    def blocked_by(self, name: str) -> str:
        """The model whose run must end before there is room for this one, if any."""
        with self._changed:
            return self._loads[name].blocked_by if name in self._loads else ""

    def free(self, names: Iterable[str]) -> list[str]:
        """Closes those that are loaded and idle, and returns their names."""
        with self._changed:
            idle = [name for name in names if self._may_free(name) and not self._users[name]]
            models = [self._loaded.pop(name) for name in idle]
        _close(models)
        return idle

    def _may_free(self, name: str) -> bool:
        return name in self._loaded and name not in self.lent and not self._keeps_all

    def _abandon_unwanted(self) -> None:
        for load in list(self._loads.values()):
            if load.is_dismissed and not load.wishes:
                self._loads.pop(load.name).is_abandoned = True
        self._changed.notify_all()

    def _run(self, load: _Load) -> None:
        SUPERVISOR.set(load)
        models = list[Backend]()  # the one owner of the model, so that closing it leaves no reference
        try:
            if origin_of(load.name) is None:  # a server takes none of our memory
                with self._changed:
                    left = {wish.instead_of for wish in load.wishes} - load.needs
                load.freed += self.free(left)
            models.append(self._load_with_room(load))
            self._free_oldest(load)
            with self._changed:
                load.check()
                self._loaded[load.name] = models.pop()
                for wish in self._loads.pop(load.name).wishes:
                    wish.model.set_result(self._loaded[load.name])
        except BaseException as error:  # a Rust library's panic is not an Exception
            _close(models)
            with self._changed:
                if not load.is_abandoned:
                    for wish in self._loads.pop(load.name).wishes:
                        wish.model.set_exception(error)
                    for name in load.freed:
                        self.start(name)
        finally:
            self._end_turn(load)

    def _load_with_room(self, load: _Load) -> Backend:
        """Only trying tells whether a model fits. If it does not, others make way, and it is tried again."""
        try:
            models = [self._load(load.name, load.check)]
            if not (_NO_ROOM.search(" ".join(models[0].warnings)) and self._in_the_way(load)):
                return models[0]
        except ServingError as error:
            if not (_NO_ROOM.search(str(error)) and self._in_the_way(load)):
                raise
            models = []
        _close(models)
        self._end_turn(load)
        with self._changed:
            while busy := [name for name in self._in_the_way(load) if self._users[name]]:
                load.blocked_by = busy[0]
                self._changed.wait()
            load.blocked_by = ""
        load.freed += self.free(self._in_the_way(load))
        return self._load(load.name, load.check)

    def _in_the_way(self, load: _Load) -> list[str]:
        """Only a choice in the page waits for a busy model. Two jobs could each wait for the other's."""
        with self._changed:
            load.check()
            waits = any(wish.instead_of for wish in load.wishes)
            others = [name for name in self._loaded if name not in load.needs and origin_of(name) is None]
            return [name for name in others if self._may_free(name) and (waits or not self._users[name])]

    def _claim(self, load: _Load) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._reading in (None, load) or load.is_abandoned)
            load.check()
            self._reading = load
        self._free_oldest(load)

    def _end_turn(self, load: _Load) -> None:
        with self._changed:
            if self._reading is load:
                self._reading = None
            self._changed.notify_all()

    def _free_oldest(self, load: _Load) -> None:
        with self._changed:
            load.check()
            oldest = [name for name in [*self._loaded, load.name][:-_KEPT] if name not in load.needs]
        load.freed += self.free(oldest)


def _close(models: list[Backend]) -> None:
    """Empties the list."""
    if not models:
        return
    while models:
        try:
            models.pop().close()
        except Exception:  # a plug-in's fault must not stop the next model from loading
            logging.getLogger(__name__).exception("A model failed to close")
    gc.collect()  # a vocabulary and its compiled rules refer to each other, and can hold gigabytes


def _cancelled() -> ServingError:
    return ServingError("model_not_loaded", "model: loading was cancelled. Choose it again.")

"""Coroutines that share one model, each with its own view of it.

A lane may add hooks, set attributes and change dtypes as if the model were its own. That works because each lane has a
copy of the `__dict__` of every module, and those are put in place whenever it runs. A new lane starts with a copy of
its parent's.

They are greenlets and not threads, since torch would start a pool of workers for each thread.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from greenlet import GreenletExit, greenlet

from .._executor.borrowing import put_in_stand_ins
from .._executor.executor import Task

# Lanes that wait for a lower one go first.
Turn = tuple[Any, ...]


class Lane:
    def __init__(self, parent: Lane | None, task: Task[Any] | None, size: int) -> None:
        self.parent, self.task, self.size = parent, task, size
        self.coroutine: Any = None
        self.children: list[Lane] = []
        # None unless it waits for weights.
        self.turn: Turn | None = None
        self.result: Any = None
        self.error: BaseException | None = None
        self.has_ended = False
        # How often it has called the model, and the recipes that it has put in place of parameters' own.
        self.calls: int = parent.calls if parent else 0
        self.recipes: dict[object, Any] = dict(parent.recipes) if parent else {}
        self.attributes: list[dict[str, Any]] = []
        self.torch_modes: list[Any] = []


class Lanes:
    """Each lane has its own attributes of the `owners`. `begin_turn` is called before each turn's lanes run."""

    def __init__(self, owners: Sequence[object], begin_turn: Callable[[Turn], None]) -> None:
        self._owners, self._begin_turn = owners, begin_turn
        self.current = self._root = Lane(None, None, 0)
        # The bytes that the running lanes may hold together. One lane always runs.
        self.room = 0
        self._scheduler: Any = None
        self._unstarted: deque[Lane] = deque()
        self._running: list[Lane] = []
        self._is_midway = False

    @property
    def are_running(self) -> bool:
        return self._scheduler is not None

    @property
    def share_unstarted(self) -> float:
        """The lanes that found no room, over those that did, by their sizes."""
        return sum(lane.size for lane in self._unstarted) / max(sum(lane.size for lane in self._running), 1)

    def run(self, tasks: Sequence[Task[Any]], sizes: Sequence[int]) -> list[Any]:
        """Returns their results. If one raises, the others are stopped. A lane may call this too."""
        parent = self.current
        children = parent.children = [Lane(parent, task, size) for task, size in zip(tasks, sizes, strict=True)]
        self._unstarted.extend(children)
        if parent is self._root:
            self._schedule()
        elif children:
            self._scheduler.switch()
        parent.children = []
        parent.calls = max((child.calls for child in children), default=parent.calls)
        for child in children:
            if child.error is not None:
                raise child.error
        return [child.result for child in children]

    def wait_for(self, turn: Turn) -> None:
        if self.current is self._root:
            self._begin_turn(turn)
        else:
            self.current.turn = turn
            self._scheduler.switch()

    def _schedule(self) -> None:
        root = self._root
        root.attributes, root.torch_modes = [vars(owner) for owner in self._owners], _exchange_torch_modes([])
        self._scheduler = greenlet.getcurrent()
        try:
            while not _is_over(root):
                self._step()
        finally:
            self._stop_children(root)
            self._scheduler = None
            self._show(root)

    def _step(self) -> None:
        """Starts what has room, or else lets a parent go on, or else gives the lowest turn its weights."""
        if self._unstarted and self._has_room_for(self._unstarted[0]):
            return self._start(self._unstarted.popleft())
        for lane in self._running:
            if lane.children and _is_over(lane):
                self._stop_children(lane)
                return self._resume(lane)
        turn = min(lane.turn for lane in self._running if lane.turn is not None)
        self._begin_turn(turn)
        for lane in [lane for lane in self._running if lane.turn == turn]:
            self._resume(lane)
        # A lane that started now would need all the weights that the others have passed. So it waits for their end.
        self._is_midway = any(lane.turn is not None for lane in self._running)
        return None

    def _has_room_for(self, lane: Lane) -> bool:
        if all(own.turn is None for own in self._running):
            self._is_midway = False
            return True
        return not self._is_midway and sum(own.size for own in self._running) + lane.size <= self.room

    def _start(self, lane: Lane) -> None:
        assert lane.parent is not None
        lane.attributes = [_copied(attributes) for attributes in lane.parent.attributes]
        lane.torch_modes = list(lane.parent.torch_modes)
        lane.coroutine = greenlet(self._carry_out)
        self._running.append(lane)
        self._resume(lane)

    def _carry_out(self) -> None:
        lane = self.current
        assert lane.task is not None
        try:
            put_in_stand_ins([owner for owner in self._owners if isinstance(owner, torch.nn.Module)])
            lane.result = lane.task()
        except GreenletExit:
            pass
        except BaseException as error:
            lane.error = error

    def _resume(self, lane: Lane, *, to_stop: bool = False) -> None:
        self._show(lane)
        lane.turn = None
        try:
            (lane.coroutine.throw if to_stop else lane.coroutine.switch)()
        finally:
            lane.torch_modes = _exchange_torch_modes([])
            if lane.coroutine.dead:
                lane.has_ended, lane.attributes = True, []
                self._running.remove(lane)

    def _show(self, lane: Lane) -> None:
        self.current = lane
        for owner, attributes in zip(self._owners, lane.attributes, strict=True):
            object.__setattr__(owner, "__dict__", attributes)
        _exchange_torch_modes(lane.torch_modes)

    def _stop_children(self, parent: Lane) -> None:
        for lane in parent.children:
            if lane.coroutine is None:
                with suppress(ValueError):
                    self._unstarted.remove(lane)
            elif not lane.has_ended:
                self._stop_children(lane)
                self._resume(lane, to_stop=True)


def _is_over(parent: Lane) -> bool:
    return all(lane.has_ended for lane in parent.children) or any(lane.error for lane in parent.children)


def _copied(attributes: dict[str, Any]) -> dict[str, Any]:
    """With its tables of hooks and tensors. A module has a dozen others that stay empty."""
    copy = attributes.copy()
    for name, value in attributes.items():
        if type(value) in (dict, OrderedDict, list, set) and (value or not name.startswith("_") or "forward" in name):
            copy[name] = value.copy()
    return copy


def _exchange_torch_modes(modes: list[Any]) -> list[Any]:
    """torch keeps its stack of `TorchFunctionMode`s by thread, and has only private functions for it."""
    before = [torch.overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
    for mode in modes:
        torch.overrides._push_mode(mode)
    return before[::-1]

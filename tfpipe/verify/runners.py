"""Holds back the script's queue runners, so that each pipeline is drawn from its start, alone."""

import functools
from collections.abc import Collection
from typing import Any

import tensorflow as tf

_Runner = tf.compat.v1.train.QueueRunner
_COLLECTION = tf.compat.v1.GraphKeys.QUEUE_RUNNERS


class Runners:
    def __init__(self) -> None:
        self._all: list[Any] = []
        self._collected: set[int] = set()
        self._asked_for: set[int] = set()
        self._running: set[tuple[int, Any]] = set()
        self.sessions: set[Any] = set()  # those in which the script started its runners
        self._initialize, self._create_threads = _Runner.__init__, _Runner.create_threads
        collect = tf.Graph.add_to_collection

        def initialize(runner: Any, *args: Any, **kwargs: Any) -> None:
            self._initialize(runner, *args, **kwargs)
            self._all.append(runner)
            if type(runner).create_threads is not hold_back:  # such as an iterator's starter
                runner.create_threads = functools.partial(let_through, runner)

        def let_through(runner: Any, sess: Any, *args: Any, **kwargs: Any) -> Any:
            self.sessions.add(sess)
            return type(runner).create_threads(runner, sess, *args, **kwargs)

        def hold_back(runner: Any, sess: Any, *args: Any, **kwargs: Any) -> list[Any]:
            self._asked_for.add(id(runner))
            self.sessions.add(sess)
            return []

        def add_to_collection(graph: tf.Graph, name: str, value: Any) -> None:
            if name == _COLLECTION and isinstance(value, _Runner):
                self._collected.add(id(value))
            collect(graph, name, value)

        _Runner.__init__, _Runner.create_threads = initialize, hold_back
        tf.Graph.add_to_collection = add_to_collection

    def enqueues(self, graph: tf.Graph) -> tuple[list[tf.Operation], set[tf.Operation]]:
        """The op of each thread that would run, and the ops whose runner a lift has removed."""
        live, removed = [], set()
        for runner in self._all:
            ops = [op for op in _ops_of(runner) if op.graph is graph]
            if self._is_removed(runner, graph):
                removed.update(ops)
            else:
                live += ops
        return live, removed - set(live)

    def were_asked_for(self, ops: Collection[tf.Operation]) -> bool:
        return all(id(runner) in self._asked_for for runner in self._among(ops))

    def start(self, ops: Collection[tf.Operation], session: Any, one_thread: bool) -> Any:
        """Starts the runners of `ops`, and returns their coordinator."""
        coordinator = tf.train.Coordinator()
        for runner in self._among(ops):
            if (id(runner), session) in self._running:
                continue
            self._running.add((id(runner), session))
            threads = list(dict.fromkeys(_ops_of(runner))) if one_thread else _ops_of(runner)
            copy = _Runner.__new__(_Runner)
            closing = runner.close_op, runner.cancel_op, runner.queue_closed_exception_types
            self._initialize(copy, runner.queue, threads, *closing)
            self._create_threads(copy, session, coordinator, daemon=True, start=True)
        return coordinator

    def _among(self, ops: Collection[tf.Operation]) -> list[Any]:
        return [
            runner
            for runner in self._all
            if (own := [op for op in _ops_of(runner) if op in ops])
            and not self._is_removed(runner, own[0].graph)
        ]

    def _is_removed(self, runner: Any, graph: tf.Graph) -> bool:
        if id(runner) in self._asked_for or id(runner) not in self._collected:
            return False
        return all(runner is not other for other in graph.get_collection(_COLLECTION))


def _ops_of(runner: Any) -> list[tf.Operation]:
    """A conditional enqueue is given to its runner as a tensor."""
    return [getattr(op, "op", op) for op in runner.enqueue_ops]

"""A joblib backend, so that scikit-learn and its like run their work as tasks.

>>> from tuiplan.joblib import cluster
>>> with cluster(time="2m", mem="4G"):
...     search.fit(X, y)

Importing this also registers the backend as "tuiplan", for `joblib.parallel_config`.
"""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import joblib

from tuiplan.calls import naming
from tuiplan.calls.executor import CallSeries, Executor
from tuiplan.calls.following import Call

__all__ = ["Backend", "cluster"]

# What `n_jobs=-1` stands for. joblib hands over twice as many calls before any has ended, and
# jobs are planned for those.
_ALL_WORKERS = 500


class Backend(joblib.ParallelBackendBase):  # type: ignore[misc]
    """Runs joblib's batches as tasks. It takes the arguments of an Executor."""

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, nesting_level: int | None = None, **options: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        self.executor = Executor(**options)
        self._unfinished: set[Call] = set()
        self._series: dict[str, CallSeries] = {}

    def start_call(self) -> None:
        """Forget what was pickled, as arguments may have changed since the last `Parallel` call."""
        self._series = {}

    stop_call = start_call

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        return _ALL_WORKERS if n_jobs is None or n_jobs < 0 else n_jobs

    def submit(self, func: Any, callback: Callable[[Future[Any]], None] | None = None) -> Any:
        """Submit `func`, which is a batch of joblib's."""
        function, args, kwargs = func.items[0]
        name = naming.name_of(function)
        shown = naming.spelt(name, args, kwargs, more=len(func.items) - 1)
        arguments = func.items, self.get_nested_backend()[0]
        future: Future[Any]
        try:
            # joblib takes many items before it hands one over, so none may change meanwhile.
            series = self._series.setdefault(name, CallSeries(_runner(), name, is_fixed=True))
            future = self.executor._submit_in(series, (arguments, {}), shown)
            self._unfinished.add(future)
            future.add_done_callback(self._unfinished.discard)
        except Exception as error:  # joblib submits from callbacks too, and would wait for ever
            future = Future()
            future.set_exception(error)
        if callback:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for call in self._unfinished.copy():
            call.stop()


def _runner() -> Callable[[list[Any], object], list[Any]]:
    """Return what runs a batch. Being local, it goes by value: nodes need not import tuiplan."""

    def run(items: list[Any], nested: object) -> list[Any]:
        with joblib.parallel_config(backend=nested):
            return [function(*args, **kwargs) for function, args, kwargs in items]

    return run


@contextlib.contextmanager
def cluster(n_jobs: int = -1, **options: Any) -> Iterator[None]:
    """Run joblib's calls as tasks within this block. It takes the arguments of an Executor."""
    backend = Backend(**options)
    with backend.executor, joblib.parallel_config(backend=backend, n_jobs=n_jobs):
        yield


joblib.register_parallel_backend("tuiplan", Backend)

"""Run jobs in this process, in a process pool or on Dask, through `concurrent.futures`."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from ..errors import WeakError, import_extra
from ..llm.offline import force_offline, is_offline


@dataclass(frozen=True)
class Workers:
    """Where jobs run."""

    n_process: int = 1
    scheduler: str | None = None  # the address of a Dask scheduler

    def __post_init__(self) -> None:
        if self.n_process < 1:
            raise WeakError(f"--n-process must be >= 1; got {self.n_process}.")

    @property
    def is_local(self) -> bool:
        """Whether jobs run in this process."""
        return self.n_process == 1 and self.scheduler is None

    def map[Job, Result](
        self, function: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Generator[Result]:
        """Yield `function(job)` in order, with about four pending jobs for each worker."""
        if self.is_local:
            yield from map(function, jobs)
            return
        pending: deque[tuple[str, Future[Result]]] = deque()
        with self._open_executor() as (executor, worker_count, crash_error):
            try:
                for job in jobs:
                    future = executor.submit(_call_in_mode, function, job, is_offline())
                    pending.append((str(job), future))
                    if len(pending) > 4 * worker_count:
                        yield pending[0][1].result()
                        pending.popleft()
                while pending:
                    yield pending[0][1].result()
                    pending.popleft()
            except crash_error:
                location = f" at or after {pending[0][0]}" if pending else ""
                raise WeakError(
                    f"A worker died{location}, perhaps out of memory. Run the command again. "
                    f"If it dies there again, run those documents in one process, with "
                    f"--skip and --limit."
                ) from None
            finally:
                for _, future in pending:
                    future.cancel()

    @contextmanager
    def _open_executor(self) -> Iterator[tuple[Executor, int, type[Exception]]]:
        """Yield the executor, its worker count, and the exception that a dead worker causes."""
        if self.scheduler is None:
            with ProcessPoolExecutor(
                self.n_process, initializer=_initialize_process, initargs=(dict(os.environ),)
            ) as pool:
                yield pool, self.n_process, BrokenExecutor
            return
        distributed = import_extra("distributed", "dask", "--scheduler")
        try:
            client = distributed.Client(self.scheduler, timeout=10)
        except (OSError, ValueError) as error:
            raise WeakError(f"Can't reach the scheduler at {self.scheduler}: {error}") from None
        with client:
            worker_count = max(sum(client.nthreads().values()), 4)
            yield client.get_executor(pure=False), worker_count, distributed.KilledWorker


def _call_in_mode[Job, Result](
    function: Callable[[Job], Result], job: Job, offline: bool
) -> Result:
    """Run a job in the client's offline mode, which a Dask worker's environment doesn't have."""
    with force_offline.set(offline):
        return function(job)


def _initialize_process(environment: dict[str, str]) -> None:
    """Copy the parent's environment, and exit when the parent is killed."""
    os.environ.clear()  # the fork server has the environment from when it was started
    os.environ.update(environment)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

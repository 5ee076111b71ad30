"""Running blocking writes off the event loop, in the order in which they were asked for."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future


class Lanes:
    """Named queues of jobs. A lane runs one job at a time, and has a thread and an entry only while it has jobs.

    Separate lanes run side by side, so that the archive can put their writes into one commit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[tuple[Callable[[], None], Future[None]]]] = {}

    def submit(self, lane: str, job: Callable[[], None]) -> Future[None]:
        """Run `job` after the lane's earlier jobs, whether or not anyone waits for it."""
        outcome: Future[None] = Future()
        with self._lock:
            if lane not in self._waiting:
                # The interpreter waits for a thread that is no daemon, so a write is not lost when the program ends.
                threading.Thread(target=self._run, args=(lane,), name="romdb-session-store", daemon=False).start()
                self._waiting[lane] = deque()
            self._waiting[lane].append((job, outcome))
        return outcome

    def _run(self, lane: str) -> None:
        while True:
            with self._lock:
                if not self._waiting[lane]:
                    del self._waiting[lane]
                    return
                job, outcome = self._waiting[lane].popleft()
            try:
                job()
            except BaseException as error:  # noqa: BLE001 - whoever waits for the outcome raises it
                outcome.set_exception(error)
            else:
                outcome.set_result(None)

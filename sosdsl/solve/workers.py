"""Runs independent jobs on all cores. Threads suffice, because NumPy's arithmetic releases the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

from sosdsl.deadline import Deadline


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[object]:
    return _blas().limit(limits=1)


def run_all[Job](
    work: Callable[[Job, Callable[[], None]], None], jobs: Sequence[Job], threads: int, deadline: Deadline
) -> None:
    """`work` gets a job and a function to call often, which raises once the job should stop."""
    if threads <= 1:
        for job in jobs:
            work(job, deadline.check)
        return
    released, stopped = threading.Event(), threading.Event()

    def check() -> None:
        if stopped.is_set():
            raise CancelledError
        deadline.check()

    # No work begins until all threads have started: the pool would not wait for one that Ctrl-C cut off.
    pool = ThreadPoolExecutor(threads, initializer=released.wait)
    try:
        futures = [pool.submit(work, job, check) for job in jobs]
        released.set()
        for future in as_completed(futures):
            future.result()
    finally:
        stopped.set()  # after Ctrl-C or an error, the other jobs end at their next check
        released.set()
        pool.shutdown(cancel_futures=True)

"""Independent parts of one piece of work, side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol, TypeVar

import torch
from tqdm import tqdm

from models.memory import return_freed_pages

Part = TypeVar("Part")
Result = TypeVar("Result")

MAX_WORKERS = 8  # more would only queue for the interpreter
QUIET_SECONDS = 2


class Spread(Protocol):
    def __call__(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]: ...


def in_threads(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """The parts share PyTorch's threads, which also puts NumPy's share of the work on all cores."""
    threads = torch.get_num_threads()
    # Each part may fill a GPU's memory by itself.
    workers = min(threads, len(parts), 1 if torch.cuda.is_initialized() else MAX_WORKERS)
    if workers < 2:
        return [work(part) for part in with_progress(parts, total=len(parts))]
    return_freed_pages()  # a thread cannot use the pages that another has freed
    start = partial(_start_thread, threads // workers, torch.is_grad_enabled())
    pool = ThreadPoolExecutor(workers, "part", start)
    try:
        return list(with_progress(pool.map(work, parts), total=len(parts)))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
        return_freed_pages()


def _start_thread(threads: int, has_gradients: bool) -> None:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(has_gradients)  # or a network's every score would keep its graph


def with_progress(parts: Any, total: int, label: str = "Parts") -> Any:
    """On a terminal, a bar with the time left."""
    return tqdm(parts, label, total, leave=False, disable=None, delay=QUIET_SECONDS, unit="part")

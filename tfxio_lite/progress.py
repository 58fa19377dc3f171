"""A progress bar for long work. Only a terminal shows it."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_REFRESH_SECONDS = 0.2

_showing = threading.Lock()  # two bars would overwrite each other


@contextmanager
def show_progress(
    get_status: Callable[[], tuple[int, str]], total: int | None, delay_seconds: float = 0
) -> Iterator[None]:
    """Shows a bar while a `with` block runs, once that has taken `delay_seconds`.

    Args:
        get_status: Returns how much of the total is done, and the text beside the bar.
    """
    if not (sys.stderr and sys.stderr.isatty() and _showing.acquire(blocking=False)):
        yield
        return
    is_done = threading.Event()

    def show() -> None:
        if is_done.wait(delay_seconds):
            return
        from rich import console, progress  # slow to import

        with progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeElapsedColumn() if total is None else progress.TimeRemainingColumn(),
            console=console.Console(stderr=True, markup=False, emoji=False, highlight=False),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task("", total=total)
            while True:
                done, text = get_status()
                bar.update(task, completed=done, description=text, refresh=True)
                if is_done.wait(_REFRESH_SECONDS):
                    return

    thread = threading.Thread(target=show, name="tfxio-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
        _showing.release()

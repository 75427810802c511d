"""Progress on standard error: a bar on a terminal, a line now and then elsewhere."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from scanner.progress import Progress

LINE_SECONDS = 15


class _Stage:
    def __init__(self, name: str) -> None:
        self.name = name
        self._first: tuple[float, int] | None = None

    def describe(self, done: int, total: int | None) -> str:
        self._first = self._first or (time.monotonic(), done)  # a resume does not start from 0
        seconds, gained = time.monotonic() - self._first[0], done - self._first[1]
        text = f"{done:,}" if total is None else f"{done:,} of {total:,}"
        if gained and seconds > 0.5:
            rate = gained / seconds
            text += f", {rate:,.{0 if rate >= 10 else 1}f} a second"
            text += "" if total is None else f", {timedelta(seconds=round((total - done) / rate))} left"
        return text


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)  # looked up each time: the bar redirects it


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    logger, handler = logging.getLogger("scanner"), _ToStandardError()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    stage, printed = _Stage(""), time.monotonic()
    bar: Any = None
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn
        from rich.progress import Progress as Bar

        bar = Bar(
            "{task.description}", BarColumn(), "{task.fields[text]}", console=Console(stderr=True), transient=True
        )

    def show(name: str, done: int, total: int | None) -> None:
        nonlocal stage, printed
        if name != stage.name:
            stage = _Stage(name)
            if bar:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(name, total=total, text="")
        text = stage.describe(done, total)
        if bar:
            bar.update(bar.task_ids[0], completed=done, text=text)
        elif time.monotonic() - printed > LINE_SECONDS:
            printed = time.monotonic()
            logger.info("%s: %s", name, text)

    try:
        with bar or contextlib.nullcontext():
            yield show
    finally:
        logger.removeHandler(handler)

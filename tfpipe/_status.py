"""A line of progress on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text


@contextmanager
def line(form: str, off_terminal: Callable[[str], None]) -> Iterator[Callable[[str], None]]:
    """On a terminal it replaces itself, and is gone afterwards. No thread draws it."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda step: off_terminal(form.format(step))
        return
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda step: live.update(Text(form.format(step)), refresh=True)

"""The interface through which a long-running job reports its progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """A progress reporter that shows nothing. The command line overrides both methods."""

    def say(self, text: str) -> None:
        """Announce the step that is starting."""

    @contextmanager
    def transfer(self, name: str, size: int | None) -> Iterator[Callable[[int], None]]:
        """Track a transfer of `size` bytes, or of an unknown number if `size` is None.

        The context yields a function, which the job calls with the number of bytes done so far.
        """
        yield lambda done: None

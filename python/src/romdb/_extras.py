"""The error for an adapter whose framework is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wraps the imports of a framework that the package's `extra` installs."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{error}; this adapter needs: pip install 'romdb[{extra}]'", name=error.name) from error

"""Messages for people. They quote names and reasons that users chose, and often end up on a terminal."""

import logging

logger = logging.getLogger("romdb")


def printable(text: str) -> str:
    """`text`, with escapes for the characters that would control a terminal, or hide or reorder other text."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def warn(message: str) -> None:
    logger.warning("%s", printable(message))

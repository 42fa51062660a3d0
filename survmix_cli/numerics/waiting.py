"""How a first run tells the user why it is slow. This imports nothing heavy."""

from collections.abc import Callable
from contextvars import ContextVar

COMPILING: ContextVar[Callable[[], None]] = ContextVar("compiling", default=lambda: None)
"""Called before each piece of code that must be compiled."""

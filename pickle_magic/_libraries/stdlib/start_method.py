"""How multiprocessing starts a process when no context is named."""

from __future__ import annotations


def default_start_method() -> str:
    """Read without fixing the choice, which would make the user's later `set_start_method` fail."""
    import multiprocessing

    return multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]

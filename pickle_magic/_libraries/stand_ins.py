"""What a payload holds in place of an object that failed, or that must not be touched."""

from __future__ import annotations


class StandIn:
    """Accepts whatever is done to it, so that the load can go on to the objects around it."""

    def __call__(self, *args: object, **kwargs: object) -> StandIn:
        return StandIn()

    def __getattr__(self, name: str) -> StandIn:
        if name.startswith("__"):
            raise AttributeError(name)
        return StandIn()

    def __setstate__(self, state: object) -> None:
        pass

    def __setitem__(self, key: object, value: object) -> None:
        pass

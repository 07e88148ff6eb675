"""Serializes with the target's own pickler, going on past failures."""

"""Reads objects, modules and tracebacks without running any of their code."""

"""What is known of each library, in one module for each. None of them imports its library.

A module lists its knowledge in `ENTRIES`, and `_catalog.py` gathers those. `base.py` has the kinds of entry.
"""

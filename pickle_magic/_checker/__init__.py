"""Gives the verdict and finds the culprits: `run` decides where, `dump` serializes, and `explain` traces failures."""

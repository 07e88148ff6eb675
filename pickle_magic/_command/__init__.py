"""The command that runs scripts and notebooks, and explains their pickling failures."""

"""Keeps a child process from changing anything outside its scratch folder."""

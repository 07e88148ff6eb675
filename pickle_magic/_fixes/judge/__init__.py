"""The judge: it compares a copy with the live object by what can be observed of both."""

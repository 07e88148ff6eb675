"""Traces each failure point back to the variable, and chooses the culprit on the way."""

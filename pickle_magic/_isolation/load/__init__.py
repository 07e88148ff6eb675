"""The load test, in a newly started process."""

"""A forked copy of the kernel, in which unknown code may run."""

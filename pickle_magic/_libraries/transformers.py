"""Hugging Face Transformers."""

from pickle_magic._libraries.base import KeptCallback

ENTRIES = [
    KeptCallback(
        "_forward_hooks",
        "forward hook",
        "call `{outer}.disable_input_require_grads()` first, and `enable_input_require_grads()` again {there}; "
        "or save the model with `save_pretrained`",
        made_by="*.enable_input_require_grads.*",
    ),
]

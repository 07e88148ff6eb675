"""Hides the literal secrets in text that a report quotes, since a report is saved with its notebook."""

from __future__ import annotations

import re

_NAME = (
    r"(?:(?:api|access|private|account|license|subscription)[_-]?key|secret|token(?!s|iz)|passw(?:or)?d|passphrase"
    r"|pwd|credential|authorization)[\w-]*"
)
_STRING = r"""[rbfu]{0,2}(?P<quote>\"{3}|'{3}|["'])(?P<secret>(?:\\.|(?!(?P=quote)).)+)"""
_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"""{_NAME}(?:["']\]?\s*[:=]|\s*(?::\s*\w+\s*)?=)\s*(?:\w+\()?{_STRING}""",  # given by name or by key
        rf"""(?:setdefault|getenv|get|set|config|option)\(\s*["'][\w.-]*?{_NAME}["']\s*,\s*{_STRING}""",
        rf"""auth\w*\s*=?\s*\w*\([^,()]+,\s*{_STRING}""",  # a user's name, then the password
        r"""://[^/\s:@"']*:(?P<secret>[^/\s"']+)@""",
        r"""\bbearer (?P<secret>[^\s"'{]+)""",
        r"""\b(?:sk-|hf_|gh[pousr]_|xox[abp]-|AKIA)(?P<secret>[\w-]{16,})""",
    )
]
_LITERAL = re.compile(r"""(["'])(?:\\.|(?!\1).)*\1""")
_SETTING = re.compile(rf"""{_NAME}=(?P<secret>[^\s"'&;{{]+)""", re.IGNORECASE)  # in a connection string or a query
_LONGEST = 5000


def masked(text: str) -> str:
    """Each secret becomes as many stars, so that columns stay where they were."""
    head = _LITERAL.sub(lambda literal: _SETTING.sub(_stars, literal[0]), text[:_LONGEST])
    for pattern in _SECRETS:
        head = pattern.sub(_stars, head)
    return head + "*" * (len(text) - len(head))


def _stars(found: re.Match[str]) -> str:
    start, end = (position - found.start() for position in found.span("secret"))
    return f"{found[0][:start]}{'*' * (end - start)}{found[0][end:]}"

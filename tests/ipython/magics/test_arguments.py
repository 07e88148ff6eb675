import pytest
from IPython.core.error import UsageError

from pickle_magic._ipython.magics.arguments import parse


@pytest.mark.parametrize(
    ("line", "expressions"),
    [
        ("", []),
        ("a b a", ["a", "b"]),
        ("a, b,c", ["a", "b", "c"]),
        ("(a, b)", ["(a, b)"]),
        ("(a), b", ["a", "b"]),
        ("a + b", ["(a + b)"]),
        ("(n for n in a)", ["(n for n in a)"]),
        ("a - 1", ["(a - 1)"]),
        ("lambda a, b: a", ["(lambda a, b: a)"]),
        ("f(x, -t) d['a --fix # )']", ["f(x, -t)", "d['a --fix # )']"]),
        ("{'k': [1, 2]}  # why not", ["{'k': [1, 2]}"]),
        ("a -t ray b --no-load", ["a", "b"]),
    ],
)
def test_expressions(line, expressions):
    assert parse(line).expressions == expressions


def test_options():
    parsed = parse("--target=ray:data --no-load --fix --raise --timeout 2.5 -o kept --call f(x)")
    assert (parsed.target, parsed.timeout, parsed.output) == ("ray:data", 2.5, "kept")
    assert (parsed.load, parsed.fix, parsed.raises, parsed.call) == (False, True, True, True)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--fast x", "--fast; the options are -t, --target, --no-load"),
        ("x -t", "expected one argument"),
        ("--timeout soon", "positive number of seconds"),
        ("--timeout nan", "positive number of seconds"),
        ("--timeout 0", "positive number of seconds"),
        ("-o a.b", "a variable's name"),
        ("-o class", "a variable's name"),
        ("f(x", "was never closed"),
        ("x = 1", "neither names nor a Python expression"),
        ("*a, b", "neither names nor a Python expression"),
        ("--call f", "--call needs a call"),
        ("--call", "--call needs a call"),
        ("-t all --fix", "needs one target"),
    ],
)
def test_a_mistake_gets_one_line(line, complaint):
    with pytest.raises(UsageError) as caught:
        parse(line)
    assert complaint in str(caught.value)
    assert "\n" not in str(caught.value)

from fnmatch import fnmatchcase

from hypothesis import given, settings
from hypothesis import strategies as st

from pickle_magic._inspect.patterns import matches

WORD = st.lists(st.sampled_from(["a", "b", ".", "*", "?", "[ab]"]), min_size=1, max_size=4).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(WORD, max_size=3), st.text("ab.", max_size=4))
def test_a_name_fits_a_pattern_if_it_fits_one_of_its_wildcards(words, name):
    assert matches(" ".join(words), name) == any(fnmatchcase(name, word) for word in words)

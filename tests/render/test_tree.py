"""The view model: what is shown, what is folded, and what is left out."""

import json
from dataclasses import replace

from pickle_magic import Report, Status, Step
from pickle_magic._render import build_view
from support.reports import failed, fine, lock, locks, movies, span


def outline(node, depth=0):
    yield f"{'  ' * depth}{node['role']}: {node['kind']} {node['name']}".replace(":  ", ": ")
    for child in node["children"]:
        yield from outline(child, depth + 1)


def test_paths_share_their_common_start():
    start = (("variable", "job"), ("item", "['a']"))
    view = build_view.build(failed(lock(*start, ("attribute", "x")), lock(*start, ("item", "['y']"))))
    assert list(outline(view["tree"])) == [
        "step: variable job",
        "  step: item ['a']",
        "    culprit: attribute x",
        "    culprit: item ['y']",
    ]
    assert [leaf["diagnostic"] for leaf in view["tree"]["children"][0]["children"]] == [0, 1]


def test_library_steps_fold_above_and_below_the_culprit():
    culprit = movies().culprits[0]
    wiring = (Step("attribute", "steps", "list", library=True), Step("item", "[0]", "tuple", library=True))
    view = build_view.build(failed(replace(culprit, path=(culprit.path[0], *wiring, culprit.path[-1]))))
    assert list(outline(view["tree"])) == [
        "step: class MovieModel",
        "  fold: 2 library steps",
        "    culprit: global movies",
        "      fold: TensorFlow internals",
    ]
    assert view["tree"]["children"][0]["hidden"] == ["attribute steps: list", "item [0]: tuple"]


def test_one_library_step_is_shown_since_a_fold_would_save_nothing():
    culprit = lock(("variable", "net"), ("attribute", "_forward_hooks"), ("item", "[0]"))
    first, inner, last = culprit.path
    view = build_view.build(failed(replace(culprit, path=(first, replace(inner, library=True), last))))
    assert view["diagnostics"][0]["path"] == "variable net -> attribute _forward_hooks -> item [0]"


def test_the_first_source_line_is_that_of_the_culprit_in_the_headline():
    first = lock(("variable", "x"), ("attribute", "a"), created_at=span(1, 9, "x = X(a=Lock())", "Lock()"))
    second = lock(("variable", "x"), ("attribute", "b"), used_at=span(1, 3, "self.b = b", "self.b"))
    excerpts = build_view.build(failed(first, second))["diagnostics"][0]["excerpts"]
    assert [(excerpt["line"], excerpt["primary"]) for excerpt in excerpts] == [(9, True), (3, True)]


def test_many_culprits_of_one_cause_are_one_short_group():
    view = build_view.build(locks(100, omitted=99_900))
    assert len(view["diagnostics"]) == 1
    assert list(outline(view["tree"]))[-2:] == ["  culprit: item [2]", "  more: 97 more like these"]
    assert view["left_out"].startswith("99,997 of 100,000 culprits left out")
    assert "100,000 culprits" in view["headline"]


def test_differently_named_culprits_of_one_cause_are_all_named():
    names = ["a", "b", "c", "d", "e", "f"]
    view = build_view.build(failed(*(lock(("variable", "x"), ("attribute", n), expression=f"x.{n}") for n in names)))
    assert view["diagnostics"][0]["also"] == "`x.b`, `x.c`, `x.d`, `x.e` and `x.f`"
    assert not view["left_out"]


def test_the_view_is_bounded_for_long_paths_and_many_causes():
    chain = [("attribute", "next")] * 2000
    culprits = [lock(("variable", "x"), ("item", f"[{n}]"), *chain, ("attribute", "lock")) for n in range(25)]
    view = build_view.build(
        failed(*(replace(each, cause=f"Error: {n}" + "!" * 999) for n, each in enumerate(culprits)))
    )
    assert len(view["diagnostics"]) == build_view.MAX_DIAGNOSTICS
    assert view["left_out"].startswith("5 of 25")
    assert view["diagnostics"][0]["cause"].endswith("(cut at 1000 characters)")
    assert len(json.dumps(view)) < 100_000


def test_a_long_line_is_cut_around_its_span():
    line = f"call({'a, ' * 200}guard{', b' * 200})"
    culprit = lock(("variable", "f"), ("global", "guard"), used_at=span(1, 1, line, "guard"))
    (excerpt,) = build_view.build(failed(culprit))["diagnostics"][0]["excerpts"]
    assert excerpt["marked"] == "guard"
    assert len(excerpt["before"] + excerpt["marked"] + excerpt["after"]) <= build_view.MAX_LINE


def test_what_was_not_checked_never_reads_as_fine():
    unknown = build_view.build(Report("x", "ray", Status.UNKNOWN, reason="it took too long"))
    assert (unknown["level"], unknown["headline"]) == ("unknown", "`x` was not checked for ray: it took too long")
    assert build_view.build(fine("x", loaded=False))["detail"] == "1.23 kB, load not tested"


def test_a_failure_without_culprits_keeps_its_verdict_and_error():
    view = build_view.build(Report("x", "pickle", Status.DUMP, error="TypeError: <Thing at 0x7f00ab> says no"))
    assert (view["headline"], view["cause"]) == ("pickle cannot serialize `x`", "TypeError: <Thing> says no")

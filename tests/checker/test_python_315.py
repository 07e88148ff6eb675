"""`lazy import` and `frozendict`. Older Pythons have neither, and so no test here."""

import sys

from support.verdicts import assert_blames

if sys.version_info >= (3, 15):

    def test_a_lazy_import_is_the_culprit_and_stays_lazy(notebook, has_snapshot, tmp_path):
        (tmp_path / "large.py").write_text("class Table: pass")
        notebook.run(
            "lazy import large\nlazy from large import Table",
            "def uses(): return large.Table, Table\ndef annotated(table: large.Table): pass",
        )
        report = notebook.check("uses")
        assert [culprit.expression for culprit in report.culprits] == ["large", "Table"]
        assert "import `large` inside `uses`" in str(report)
        assert notebook.check("annotated").status == ("ok" if has_snapshot else "unknown")
        assert "large" not in sys.modules

    def test_a_frozendict_is_a_container_like_the_others(notebook):
        notebook.run(
            "import threading\nclass Settings(frozendict): pass",
            "x = frozendict({'a': [threading.Lock()], threading.RLock(): 1, 'b': Settings(c=(n for n in ''))})",
        )
        assert_blames(notebook, notebook.check("x"), "x['a'][0]", "list(x)[1]", "x['b']['c']")
        assert notebook.check("frozendict(a=1)").ok

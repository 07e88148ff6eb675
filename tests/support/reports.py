"""Reports built by hand, so that the views can be tested apart from the engine."""

from pickle_magic import Culprit, Fix, Hazard, Report, Span, Status, Step
from pickle_magic._advice import advise
from pickle_magic._report import Edit

LOCK_ERROR = "TypeError: cannot pickle '_thread.lock' object"


def span(cell, line, text, marked, scope=""):
    start = text.index(marked)
    return Span(f"In[{cell}]", line, start, start + len(marked), text, scope, cell)


def lock(*path, expression="lock", **fields):
    """A lock at the end of `path`, which is given as (kind, name) or (kind, name, type)."""
    *above, last = path
    steps = (*(Step(*(*step, "dict")[:3]) for step in above), Step(*last, "lock", "_thread"))
    return Culprit(expression, "lock", steps, LOCK_ERROR, lineage=("_thread.lock", "builtins.object"), **fields)


def failed(*culprits, target="cloudpickle", **fields):
    first = culprits[0]
    return advise(Report(first.path[0].name, target, Status(first.stage), culprits=culprits, **fields))


def fine(name, target="cloudpickle", **fields):
    return Report(name, target, Status.OK, "list", **{"size": 1234, "loaded": True, **fields})


def locks(number, **fields):
    paths = ((("variable", "locks", "list"), ("item", f"[{index}]")) for index in range(number))
    return failed(*(lock(*path, expression=f"locks{path[1][1]}") for path in paths), **fields)


def movies(**fields):
    use = span(3, 3, "        self.candidates = movies.batch(128)", "movies", "MovieModel.__init__")
    culprit = Culprit(
        expression="movies",
        type_name="MapDataset",
        path=(
            Step("variable", "MovieModel", "type", "builtins", "MovieModel"),
            Step("method", "__init__", "function", "builtins", "MovieModel.__init__"),
            Step("global", "movies", "MapDataset", "tensorflow.python.data.ops.map_op", used_at=use),
        ),
        cause="InvalidArgumentError: Cannot convert a Tensor of dtype variant to a NumPy array.",
        inside=(Step("attribute", "_variant_tensor_attr", "EagerTensor", library=True),),
        lineage=("tensorflow.python.data.ops.map_op.MapDataset", "builtins.object"),
        used_at=use,
        created_at=span(2, 1, "movies = tf.data.Dataset.from_tensor_slices(titles).map(tf.strings.lower)", "movies"),
    )
    return failed(culprit, **fields)


FIX = Fix(
    code="def load_movies():\n    return make(titles)\n\n\nclass MovieModel:\n    def __init__(self):\n"
    "        self.candidates = load_movies().batch(128)\n",
    summary="build the dataset where it is used, so that only `titles` is sent",
    diff="+def load_movies():\n+    return make(titles)\n+\n class MovieModel:\n     def __init__(self):\n"
    "-        self.candidates = movies.batch(128)\n+        self.candidates = load_movies().batch(128)",
    verified="`MovieModel` serializes, and loads in a new process",
    untried=("calling `load_movies`",),
    effects=("each instance builds its own dataset",),
    assumptions=("`titles` has not been changed since In[2]",),
    edits=(
        Edit(
            "In[2]", 2, "titles = []\nmovies = make(titles)", "titles = []\nmovies = rebuildable(lambda: make(titles))"
        ),
        Edit("In[3]", 3, "x = 1", "x = 1\ndef load_movies():\n    return make(titles)"),
    ),
)
LARGE = Hazard(
    "large-payload",
    "`train` is 48 MB, over Ray's limit of 10 MB for code",
    "pass `table` as an argument, through `ray.put`",
    (("table", 40_000_000), ("weights", 8_000_000)),
)

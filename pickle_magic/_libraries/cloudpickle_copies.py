"""cloudpickle's reducers, in the package itself and in the copies of any age that other libraries bring."""

from pickle_magic._libraries.rules import Audited

# By name, so that a reducer which is new or renamed is not audited.
_REDUCERS = """cell classmethod code dataclass_field_base dict_items dict_keys dict_values getset_descriptor logger
    mappingproxy method module odict_items odict_keys odict_values property root_logger typevar weakset"""
_MODULES = ("cloudpickle.cloudpickle", "*.cloudpickle.cloudpickle", "*cloudpickle.cloudpickle_fast")

ENTRIES = [
    Audited(
        " ".join(_MODULES),
        reducers=" ".join(f"{module}._{name}_reduce" for module in _MODULES for name in _REDUCERS.split()),
    )
]

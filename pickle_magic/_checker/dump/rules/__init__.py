"""Rules answer in place of reducers that would copy bulk data or do harm. None of them imports its library."""

from __future__ import annotations

from types import FunctionType

from pickle_magic._checker.dump.rules import bulk, handles
from pickle_magic._checker.dump.rules.model import Rule
from pickle_magic._checker.dump.trust import REDUCTION_HOOKS
from pickle_magic._inspect.static import class_dict, home_module, lineage, mro

# By the last two parts of the name of a reducer that is registered with the pickler.
_BY_REDUCER: dict[str, Rule] = {
    "cloudpickle._file_reduce": handles.text_file,
    "cloudpickle._memoryview_reduce": bulk.memory_view,
    "reduction._reduce_socket": handles.descriptor,
    "_posix_reduction._reduce_socket": handles.descriptor,
    "connection.reduce_connection": handles.descriptor,
    "connection.reduce_pipe_connection": handles.descriptor,
    "_posix_reduction.reduce_connection": handles.descriptor,
    "heap.reduce_arena": handles.ships,
    "sharedctypes.reduce_ctype": handles.loaded_by_contact,
    "reductions.reduce_tensor": handles.shared_tensor,
    "reductions.reduce_storage": handles.shared_storage,
    "reductions.reduce_event": handles.ships,
    "serialization.object_ref_reducer": handles.ray_handle,
    "serialization.actor_handle_reducer": handles.ray_handle,
}

# By class. A rule also holds for the subclasses that leave its reduction as it is.
_BY_CLASS: dict[str, Rule] = {
    "array.array": bulk.standard_array,
    "numpy.ndarray": bulk.numpy_array,
    "numpy.ma.MaskedArray": bulk.masked_array,
    "numpy.ma.core.MaskedArray": bulk.masked_array,
    "pyarrow.lib.Buffer": bulk.arrow_buffer,
    "pandas.arrays.ArrowExtensionArray": bulk.pandas_arrow_column,
    "pandas.core.arrays.arrow.array.ArrowExtensionArray": bulk.pandas_arrow_column,
    "polars.dataframe.frame.DataFrame": bulk.polars_data,
    "polars.series.series.Series": bulk.polars_data,
    "torch.storage.TypedStorage": bulk.torch_storage,
    "torch.storage.UntypedStorage": bulk.torch_storage,
    "torch.Tensor": bulk.torch_tensor,
    f"{bulk.__name__}._Reduced": bulk.reduced,
    "multiprocessing.synchronize.SemLock": handles.loaded_by_contact,
    "multiprocessing.sharedctypes.SynchronizedBase": handles.loaded_by_contact,
    "multiprocessing.managers.BaseProxy": handles.loaded_by_contact,
    "multiprocessing.shared_memory.SharedMemory": handles.loaded_by_contact,
    "ray.actor.ActorHandle": handles.ray_handle,
    "pyspark.core.broadcast.Broadcast": handles.spark_broadcast,
    "pyspark.broadcast.Broadcast": handles.spark_broadcast,
}


def find(kind: type, reducer: object) -> Rule | None:
    """The rule for instances of `kind`, given the reducer that the pickler has for them, if any."""
    if type(reducer) is FunctionType:
        return _BY_REDUCER.get(f"{home_module(reducer).rpartition('.')[2]}.{reducer.__name__}")
    if reducer is None:
        for base, name in zip(mro(kind), lineage(kind), strict=True):
            if name in _BY_CLASS:
                return _BY_CLASS[name]
            if any(hook in class_dict(base) for hook in REDUCTION_HOOKS):
                break
    return None

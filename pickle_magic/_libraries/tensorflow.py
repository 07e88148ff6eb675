"""TensorFlow and Keras."""

from dataclasses import replace

from pickle_magic._libraries.base import LibraryName, TypeAdvice
from pickle_magic._libraries.shared_advice import (
    EVENT_WRITER,
)

ENTRIES = [
    LibraryName("tensorflow", "TensorFlow"),
    LibraryName("keras", "Keras"),
    replace(EVENT_WRITER, types="tensorflow.*SummaryWriter*"),
    TypeAdvice(
        "tensorflow.python.data.*Iterator*",
        "a tf.data iterator",
        "a tf.data iterator is a handle into this process's TensorFlow runtime",
        make="build the dataset and its iterator",
        send="the file names or arrays that it reads",
    ),
    TypeAdvice(
        "tensorflow.python.data.*",
        "a tf.data dataset",
        "a tf.data dataset is a handle into this process's TensorFlow runtime",
        make="build the dataset",
        send="the file names or arrays that it reads",
        caveat="passing the dataset as an argument fails the same way",
    ),
    TypeAdvice(
        "keras.*.Callback tf_keras.*.Callback tensorflow.*keras.*.Callback",
        "a Keras callback",
        "a Keras callback keeps the model, and whatever it opened, from the last `fit`",
        make="create the callback",
        send="its settings",
    ),
    TypeAdvice(
        "keras.*.Model tf_keras.*.Model tensorflow.*keras.*.Model",
        "a Keras model",
        "this Keras model holds state that lives only in this process",
        make="build the model",
        send="its `get_weights()`, to give to `set_weights`",
        why_at_load="Keras pickles a model as a saved file, which has only the names of your own layers, "
        "losses and metrics, and a new process does not know them",
    ),
    TypeAdvice(
        "tensorflow.*polymorphic_function.Function tensorflow.*.ConcreteFunction tensorflow.*Graph tensorflow.*Session",
        "a TensorFlow graph",
        "a traced graph lives in this process's TensorFlow runtime",
        make="trace or load it",
        send="the plain Python function, or the path of a SavedModel",
    ),
]

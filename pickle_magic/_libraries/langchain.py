"""LangChain's models and vector stores."""

from dataclasses import replace

from pickle_magic._libraries.base import LibraryName, TypeAdvice
from pickle_magic._libraries.shared_advice import NETWORK_CLIENT

ENTRIES = [
    LibraryName("langchain langchain_core langchain_community langchain_openai", "LangChain"),
    TypeAdvice(
        "langchain*.FAISS",
        "a FAISS vector store",
        "a vector store holds a native index, and the client of its embedding model",
        instead="save it with `{bare}.save_local(folder)`, and call `FAISS.load_local(folder, embeddings, "
        "allow_dangerous_deserialization=True)` {there}; that flag is only for a folder that you saved yourself",
    ),
    replace(
        NETWORK_CLIENT,
        types="langchain_core.*.BaseLanguageModel langchain_core.*.Embeddings",
        noun="a model's client",
        make="create the model, and any chain that holds it,",
    ),
]

"""Studies, tasks, models and datasets by name."""

import importlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from experiments.study import Study

T = TypeVar("T")


class Registry(Generic[T]):
    """Imports its built-in entries on first need, so that listing and reporting never load TensorFlow."""

    def __init__(self, kind: str, module: str) -> None:
        self._kind, self._module = kind, module
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> T:
        if name in self._entries:
            raise ValueError(f"There is a {self._kind} named {name!r} already. Choose another name.")
        self._entries[name] = entry
        return entry

    def register(self, name: str) -> Callable[[T], T]:
        """`add` as a decorator."""
        return lambda entry: self.add(name, entry)

    def all(self) -> dict[str, T]:
        importlib.import_module(self._module)
        return dict(self._entries)

    def __getitem__(self, name: str) -> T:
        if name not in self._entries and name not in self.all():
            raise LookupError(f"There is no {self._kind} named {name!r}. Choose from: {', '.join(self._entries)}")
        return self._entries[name]


STUDIES: Registry[Study] = Registry("study", "experiments.studies")
TASKS: Registry[Callable[..., dict[str, Any]]] = Registry("task", "experiments.tasks")
"""`task(settings, context)` returns the results for a row."""
MODELS: Registry[Callable[..., Any]] = Registry("model", "experiments.tasks.models")
"""`model(x_train, seed, **model_args)` returns an uncompiled Keras model that takes raw data."""
DATASETS: Registry[Callable[..., Any]] = Registry("dataset", "experiments.tasks.datasets")
"""`dataset(seed, mnist_path, **data_args)` returns `(x_train, y_train), (x_test, y_test)`, and maybe a larger test."""

"""Adapts the docstrings, which are written for `help`, to the site, and makes a faulty one fail the build."""

import logging
import re

import griffe


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            # Griffe shows an example as code only under the plural heading.
            text = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
            obj.docstring.value = re.sub(r"`(layers\.)?QuantumLayer`", r"[\g<0>][tfqnn.layers.QuantumLayer]", text)


class FailOnWarning(logging.Handler):
    """Zensical's --strict does not see what its plugins log."""

    def emit(self, record: logging.LogRecord) -> None:
        raise RuntimeError(record.getMessage())


logging.getLogger().addHandler(FailOnWarning(logging.WARNING))

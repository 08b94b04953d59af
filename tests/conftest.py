from importlib.util import find_spec

import pytest

# They have wheels for some platforms only.
_OPTIONAL = ("qsimcirq", "tensorflow_quantum")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skips a test once it asks for an engine that is not installed. One that is installed but broken fails."""
    try:
        return (yield)
    except ImportError as error:
        missing = getattr(error.__cause__, "name", None)
        if missing in _OPTIONAL and find_spec(missing) is None:
            pytest.skip(f"needs {missing}")
        raise

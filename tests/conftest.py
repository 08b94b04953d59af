from importlib.util import find_spec

import pytest

# So that a failure inside a helper shows its values too.
pytest.register_assert_rewrite("tests.oracle", "tests.processes")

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


@pytest.fixture(autouse=True)
def _empty_registries(monkeypatch):
    """So that no test meets an ansatz or an encoding that another has registered."""
    for registry in ("ANSATZ_REGISTRY", "ENCODING_REGISTRY"):
        monkeypatch.setattr(f"tfqnn.circuits.library.registry.{registry}._builders", {})

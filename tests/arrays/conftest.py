import pytest


@pytest.fixture
def both_paths(monkeypatch):
    """A function that iterates over NumPy and the kernels, so that one slow run of the engine serves both."""

    def paths():
        monkeypatch.setenv("FLOATPROOF_KERNELS", "never")
        yield "numpy"
        try:
            import numba  # noqa: F401
        except ModuleNotFoundError:
            return
        monkeypatch.setenv("FLOATPROOF_KERNELS", "always")
        yield "kernels"

    return paths

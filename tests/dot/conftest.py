import pytest

from floatproof.operations.dot import fitting


@pytest.fixture
def without_a_fit(monkeypatch):
    """For targets that no unit gives. The vain search for one takes most of their check."""
    monkeypatch.setattr(fitting, "fit", lambda *arguments: None)

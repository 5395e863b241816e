import pytest

from floatproof.operations.kernels import task
from floatproof.operations.registry import operations


@pytest.fixture
def few_shapes(monkeypatch):
    """Keeps some of the shapes of a default check. What fails on those fails by default too."""
    monkeypatch.setattr(task, "LADDER", (2, 65))
    kept = {
        (1, 1, 1),
        (3, 5, 7),
        (17, 33, 9),
        (32, 2049, 32),
        (1, 1),
        (3, 2),
        (5, 3),
        (33, 65),
        (16, 1025),
        (129, 80),
    }
    for kind in operations():
        if issubclass(kind, task.Kernel):
            monkeypatch.setattr(kind, "other_shapes", tuple(kept.intersection(kind.other_shapes)))
            monkeypatch.setattr(kind, "required_shape", kind.round_shape)

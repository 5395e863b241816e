"""Finds formats.yaml, the vectors and the templates, in an installed package or in a checkout."""

from pathlib import Path


def data_root() -> Path:
    """The folder with formats.yaml, templates/, vectors/ and site/: in the wheel, or else the checkout."""
    package = Path(__file__).resolve().parents[1]
    packaged = package / "data"
    return packaged if packaged.is_dir() else package.parents[1]

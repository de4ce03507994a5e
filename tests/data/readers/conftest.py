import pytest

from tests.data.files import add_images


@pytest.fixture
def folder(tmp_path):
    """Holds a.jpg, b.jpg and c.jpg in `images`."""
    add_images(tmp_path / "images", "a.jpg", "b.jpg", "c.jpg")
    return tmp_path

import pytest

from laso_tf.serving.exports import export_run


@pytest.fixture(scope="session")
def exported(trained_run, tmp_path_factory):
    """The path of version 1 of a model named `shapes`."""
    return export_run(trained_run, str(tmp_path_factory.mktemp("saved") / "shapes"))

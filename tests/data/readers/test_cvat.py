import pytest

from laso_tf.errors import UserError
from tests.data.files import Reading, write

EXPORT = """<?xml version="1.0" encoding="iso-8859-1"?>
<annotations><meta><task><name>Pets</name><labels>
  <label><name>Bär</name><attributes><attribute><name>occluded</name></attribute></attributes></label>
  <label><name>night</name></label><label><name>unused</name></label>
  <label><name>paw</name><parent>Bär</parent></label>
</labels></task></meta>
<image name="a.jpg" subset="Train"><tag label="night"/>
  <skeleton label="Bär"><points label="paw"/></skeleton></image>
<image name="b.jpg" subset="Validation"/></annotations>"""


def test_tags_shapes_and_subsets(folder):
    reading = Reading(write(folder / "annotations.xml", EXPORT.encode("latin-1")))
    assert reading.labels == ["Bär", "night", "unused"]
    assert reading.present == {"a.jpg": {"Bär", "night"}, "b.jpg": set()}
    assert reading.splits == {"train": ["a.jpg"], "validation": ["b.jpg"]}


def test_video_tracks_are_refused(folder):
    with pytest.raises(UserError, match="CVAT for images"):
        Reading(write(folder / "annotations.xml", '<annotations><track label="cat"/></annotations>'))

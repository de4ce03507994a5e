import pytest

from laso_tf.backbones.store import FeatureStore
from laso_tf.labelling.app import create_app
from laso_tf.labelling.workspace import Request, Workspace


@pytest.fixture
def photos(scene_data, tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for image in scene_data.split("validation").images[:60]:
        (folder / image.name).write_bytes(image.read())
    return folder


class Visit:
    """One start of `laso label`, with no socket and no saving thread. `stop` is as sudden as a kill."""

    def __init__(self, request, token=None):
        self.workspace = Workspace(request, FeatureStore())
        self.client = create_app(self.workspace, token).test_client()
        self.workspace.prepare()
        self.save, self.stop = self.workspace.ready.saver.save, self.workspace.release
        collection = self.workspace.ready.session.collection
        self.ids = dict(zip(collection.names, collection.digests, strict=False))

    def post(self, route, status=200, **body):
        response = self.client.post(f"/api/{route}", json={"label": "ring", **body})
        assert response.status_code == status, response.json
        return response.json

    def answer(self, action, answers, **body):
        """`answers` are by the images' numbers."""
        by_id = {self.ids[f"validation-{number:05d}.png"]: value for number, value in answers.items()}
        return self.post("answers", action=action, answers=by_id, **body)

    def counts(self, **body):
        counts = self.post("view", **body)["counts"]
        return counts["yes"], counts["no"], counts["skip"]


@pytest.fixture
def visit(photos, trained_run, tmp_path):
    """Starts on the photos, stopping the start before."""
    made = []

    def start(token=None, **changes):
        while made:
            made.pop().stop()
        given = {"images": str(photos), "output": str(tmp_path / "tagger"), "names": ["ring"]}
        request = Request(**given | changes, run=trained_run.path, known_classifiers=False)
        made.append(Visit(request, token))
        return made[-1]

    return start

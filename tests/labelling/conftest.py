import itertools
import shutil

import pytest

import laso_tf
from laso_tf.embeddings.store import FeatureStore
from laso_tf.labelling.app import create_app
from laso_tf.labelling.workspace import Request, Workspace
from tests import standin
from tests.tagging import photos as coloured


@pytest.fixture
def photos(tmp_path):
    return coloured.make(tmp_path / "photos")


@pytest.fixture
def output(tmp_path):
    """A tagger on the tiny backbone, whose one label knows nothing."""
    laso_tf.teach(name="red", output=tmp_path / "tagger", backbone=coloured.BACKBONE, names="ignore")
    return tmp_path / "tagger"


class Visit:
    """One start of `laso label`, with no socket and no thread. Dropping it is as sudden as a kill."""

    keys = map(str, itertools.count())

    def __init__(self, request, whole=True):
        self.workspace = Workspace(request, FeatureStore())
        self.client = create_app(self.workspace, "secret").test_client()
        self.client.get("/?token=secret")
        self.workspace.open()
        if whole:
            self.workspace.read_on()
        self.label, self.save = self.workspace.first, self.workspace.worker.save

    @property
    def ids(self):
        """By file name, without `.png`."""
        pool = self.workspace.pool
        return {pool.name(row)[:-4]: pool.digest(row) for row in range(len(pool))}

    def post(self, route, status=200, **body):
        response = self.client.post(
            f"/api/{route}", json={"label": self.label, "key": next(self.keys), **body}
        )
        assert response.status_code == status, response.json
        return response.json

    def settle(self, **body):
        """The view once the background threads would have nothing left to do."""
        self.post("view", **body)
        self.workspace.catch_up(with_folder=self.workspace.pool.is_complete)
        while self.workspace.worker.step() or self.workspace.overview.step():
            pass
        return self.post("view", **body)

    def answer(self, answers, was=None, place="question", tagged=False, **body):
        ids = self.ids
        shown = {"was": was, "tagged": tagged}
        given = [{"id": ids[name], "answer": answer, **shown} for name, answer in answers.items()]
        return self.post("answers", answers=given, place=place, **body)

    def counts(self, **body):
        counts = self.post("view", **body)["counts"]
        return counts["yes"], counts["no"], counts["skip"]

    def listed(self, kind):
        return [self.workspace.pool.name(row)[:-4] for row in self.post("list", kind=kind)["rows"]]

    def labels(self):
        return {each["name"]: each["id"] for each in self.client.get("/api/labels").json["labels"]}

    def status(self):
        return self.client.get("/api/status").json

    def check(self, target, is_right):
        """Runs a check to its end. `is_right` gives each name's answer. Gives the view and the names asked."""
        view, asked = self.post("check", target=target), []
        while card := view["check"].get("question"):
            asked.append(name := card["name"][:-4])
            answer = {True: "yes", False: "no", None: "skip"}[is_right(name)]
            view = self.answer({name: answer}, was=card["answer"], place="check")
        return view, asked

    def write(self, kind, preview=None):
        self.post("write", kind=kind, plan=preview and preview["plan"])
        self.workspace.writer.thread.join()
        return self.client.get("/api/write").json


@pytest.fixture
def visit(photos, output):
    def start(whole=True, **changes):
        given = {"images": str(photos), "output": str(output), "names": ["red"], "known_classifiers": False}
        return Visit(Request(**given | changes), whole)

    return start


@pytest.fixture(scope="session")
def many_scenes(tmp_path_factory):
    """More than the 800 that a lesson takes as unlabelled images. A test must not change them."""
    return standin.scenes(tmp_path_factory.mktemp("many") / "photos", 850, seed=1)


@pytest.fixture(scope="session")
def some_scenes(tmp_path_factory):
    return standin.scenes(tmp_path_factory.mktemp("some") / "photos", 160, seed=2)


@pytest.fixture
def folder(some_scenes, tmp_path):
    """Scenes that a test may change."""
    return shutil.copytree(some_scenes, tmp_path / "scenes")


@pytest.fixture
def single_colours(folder):
    """Leaves `folder` with the scenes that have exactly one colour."""
    for file in list(folder.iterdir()):
        if file.name.count("_") != 1:
            file.unlink()
    return folder


@pytest.fixture
def path(tmp_path):
    """Where `named` keeps its tagger."""
    return tmp_path / "named"


@pytest.fixture
def named(folder, path):
    """Starts the page as the README does, with names and regions."""

    def start(images=folder, whole=True, **changes):
        given = {"images": str(images), "output": str(path), "names": ["red"], "backbone": standin.NAME}
        return Visit(Request(**given | changes), whole)

    return start

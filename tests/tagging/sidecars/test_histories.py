"""Random histories of a tagger and of a manager with a catalogue, in which no person edits a keyword."""

import random

import pytest

from laso_tf.tagging.sidecars import Library, xmp
from tests.tagging.sidecars.tools import keywords, picture, ref, said, tag

NAMES = [
    "cat",
    "Pets|cat",
    "Pets|dog",
    "Pets",
    "Toys|dog",
    "salt, pepper",
    "salt",
    "Food|salt, fine",
    "b/w",
    "Rome",
]
OWN = ["Rome|Forum", "Paris"]


class Manager:
    def __init__(self, sidecar, rng):
        self.sidecar = sidecar
        self.cuts_at_commas, self.writes_parents, self.keeps_record = (rng.random() < 0.5 for _ in range(3))
        self.catalogue = OWN
        self.is_darktable = False

    def read(self):
        paths = keywords(self.sidecar, "hierarchicalSubject")
        self.catalogue = [path.split(",")[0] if self.cuts_at_commas else path for path in paths]

    def write(self):
        packet = xmp.Packet(self.sidecar.read_bytes() if self.sidecar.exists() else b"")
        parts = [
            part for path in self.catalogue for part in path.split("|")[0 if self.writes_parents else -1 :]
        ]
        packet.set(xmp.SUBJECT, list(dict.fromkeys(parts)))
        packet.set(xmp.HIERARCHY, list(dict.fromkeys(self.catalogue)))
        if self.is_darktable:
            packet.set("darktable:xmp_version", ["5"])
        for name in () if self.keeps_record else ("laso:KeywordRecord", "laso:Extension"):
            packet.drop(name)
        self.sidecar.write_bytes(bytes(packet).replace(b'xmptk="laso"', b'xmptk="Manager"'))


@pytest.mark.parametrize("seed", [*range(17, 52), 84, 146, 353])
def test_nothing_is_learned_nothing_sticks_and_nothing_of_the_persons_is_lost(tmp_path, seed):
    rng = random.Random(seed)
    photo = picture(tmp_path / "a.jpg")
    manager = Manager(tmp_path / "a.jpg.xmp", rng)
    manager.write()
    ids = {name: name for name in NAMES}
    for _ in range(20):
        step = rng.choice(["tag", "tag", "restore", "read", "write"])
        if step in ("read", "write"):
            getattr(manager, step)()
        else:
            changes = Library(ids, restore=step == "restore").update(
                ref(photo), rng.sample(NAMES, rng.randrange(4))
            )
            assert not any(change.fault or change.withheld for change in changes)
        assert said(photo, ids) == {}
    Library(ids, restore=True).update(ref(photo), [])
    assert keywords(manager.sidecar, "hierarchicalSubject") == OWN
    assert {"Forum", "Paris"} <= set(keywords(manager.sidecar)) <= {"Rome", "Forum", "Paris"}


@pytest.mark.parametrize("is_darktable", [False, True])
def test_an_older_list_is_known_as_one_when_the_record_went_with_it(tmp_path, is_darktable):
    """darktable keeps the record as a rule, but now and then writes a sidecar anew."""
    photo = picture(tmp_path / "a.jpg")
    manager = Manager(tmp_path / "a.jpg.xmp", random.Random(0))
    manager.cuts_at_commas, manager.keeps_record, manager.is_darktable = True, False, is_darktable
    others = {name: name for name in ["Toys|bus", "Vehicles|bus", "salt, pepper", "b/w"]}
    tag(photo, "Animals|Cat", *others, ids=others | {"Animals|Cat": "1"})
    manager.read()
    renamed = others | {"Pets|Kitten": "1"}
    tag(photo, "Pets|Kitten", "Toys|bus", ids=renamed)
    manager.write()
    assert said(photo, renamed) == {}
    tag(photo, ids=renamed)
    assert keywords(manager.sidecar, "hierarchicalSubject") == keywords(manager.sidecar) == []

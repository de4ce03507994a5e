"""`teach --sidecars` on a library that is keyworded in part, against teaching the true keywords' names alone.

    python benchmarks/own_keywords.py SETS [--develop] [--seeds 3]

The library is `things`' training images. Look-alikes are put in shoots, each with a folder and a date. Each true
label is given to 30% of its photos, in half of them as embedded XMP and in half as a sidecar. Whole shoots also get
keywords that cannot be learned, which are model-written. `--develop` has other such keywords, and scores the
labels that are not held out, on the library alone.
"""

import argparse
import collections
import copy
import datetime
import pathlib
import tempfile
import time

import numpy as np
import scipy.cluster.vq
import scipy.stats
from PIL import ExifTags, Image

import laso_tf
import photo_sets
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.text import SIGLIP
from laso_tf.data import sources
from laso_tf.features import unit
from laso_tf.tagging import sidecars
from laso_tf.tagging.sidecars import inventory, xmp

SHARE = 0.3
SHOOTS = 120
MIN_PHOTOS = 20
PARENTS = {
    "Animals": "bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe",
    "Vehicles": "bicycle,car,motorcycle,airplane,bus,train,truck,boat",
    "Sport": "frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket",
    "Food": "banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake",
    "Kitchen": "bottle,wine glass,cup,fork,knife,spoon,bowl,microwave,oven,toaster,sink,refrigerator",
}
UNLEARNABLE = {
    "develop": {
        "place": "Paris,Zermatt,Malibu,Wimbledon,Central Park,Serengeti,Hamburg,"
        "Places|Italy|Rome,Places|USA|Aspen,Maui",
        "person": "Anna,Max,Leo,Aunt Sue,James Wilson,Hiroshi,People|Rose,People|Dave,Family|Opa,Zoe",
        "date": "2019,Summer 2016,2021-07-14,Years|2015,March",
        "workflow": "5 stars,to print,Status|Done,for Instagram,Nikon Z6,backup,needs review,sent to lab",
        "code": "Batch K7,Day 3,Roll 12,Project Atlas,Card B,Misc,Team offsite,Reunion",
    },
    "report": {
        "place": "Vienna,St. Moritz,Santa Cruz,Flushing Meadows,Golden Gate Park,Ngorongoro,Bristol,Algarve,Hokkaido,"
        "Lake Tahoe,Newquay,Salzburg,Denver,Côte d'Azur,Places|Spain|Seville,Where|Canada|Banff",
        "person": "Lena,Oscar,Nina,Uncle Pete,Rachel Green,Kenji,Matteo,Fatima,Theo,Jess,Grandpa Joe,Sven,"
        "People|Daisy,People|Robert,Friends|Jo,Who|Clara",
        "date": "2008,Winter 2020,2017-03-02,Dates|2012,October,1990s",
        "workflow": "3 stars,reject,Workflow|Edited,for Flickr,Canon R5,archived,check focus,duplicate,final,unsorted",
        "code": "Set 14,Week 2,Job 0412,Project Nova,Disk C,Various,Club outing,Open day,Trip with work,Camera 2",
    },
}


def path_of(name):
    return next((f"{parent}|{name}" for parent, names in PARENTS.items() if name in names.split(",")), name)


def unlearnable_keywords(kinds, shoots, centres, rng):
    """By keyword, its rows. Half of the places and people go to five shoots that look alike, as a ski resort would."""
    given = {}
    for kind, names in kinds.items():
        for number, name in enumerate(names.split(",")):
            first = rng.choice(shoots)
            chosen = [first]
            if number % 2 and kind in ("place", "person"):
                chosen = np.argsort(-centres @ centres[first])[:5]
            elif number % 2:
                chosen = rng.choice(shoots, 3 if kind == "code" else 12)
            share = {"person": 0.5, "workflow": 0.3}.get(kind, 1)
            given[name] = np.flatnonzero(np.isin(shoots, chosen) & (rng.random(len(shoots)) < share))
    return given


def without_keywords(segments):
    """A JPEG's bytes after its start marker, less XMP and IPTC. Some photographers left keywords in those."""
    kept = b""
    while segments[1] >= 0xE0:
        end = 2 + int.from_bytes(segments[2:4])
        if not segments[4:].startswith((b"http://ns.adobe.com/", b"Photoshop")):
            kept += segments[:end]
        segments = segments[end:]
    return kept + segments


def build(folder, files, shoots, keywords):
    """The pictures are not encoded again, so their stored features hold."""
    by_row = collections.defaultdict(list)
    for name, rows in keywords.items():
        for row in rows:
            by_row[row].append(name)
    paths = []
    for row, (file, shoot) in enumerate(zip(files, shoots.tolist(), strict=True)):
        taken = datetime.datetime(2010, 1, 1) + datetime.timedelta(days=20 * shoot, seconds=row)
        path = folder / f"{taken:%Y-%m-%d}" / f"IMG_{row:04d}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        exif, packet = Image.Exif(), xmp.Packet()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
        packet.set(xmp.HIERARCHY, by_row[row])
        packet.set(xmp.SUBJECT, [level for name in by_row[row] for level in name.split("|")])
        segments = [exif.tobytes()]
        if by_row[row] and row % 2:
            segments.append(b"http://ns.adobe.com/xap/1.0/\0" + bytes(packet))
        elif by_row[row]:
            pathlib.Path(f"{path}.xmp").write_bytes(bytes(packet))
        content = pathlib.Path(file).read_bytes()
        metadata = b"".join(b"\xff\xe1" + (len(each) + 2).to_bytes(2) + each for each in segments)
        path.write_bytes(content[:2] + metadata + without_keywords(content[2:]))
        paths.append(str(path))
    return paths


def predictions(tagger, files, names):
    """A keyword that was left alone is given to no photo."""
    return np.array([[name in tags.labels for name in names] for tags in tagger.tag(files)])


def figures(tagged, truth, counted):
    """(labels, 3): precision, recall and F1, over the `counted` cells."""
    right, given, true = ((each & counted).sum(axis=0) for each in (tagged & truth, tagged, truth))
    return 100 * np.column_stack(
        [right / given.clip(1), right / true.clip(1), 2 * right / (given + true).clip(1)]
    )


def with_interval(values):
    return (
        f"{np.mean(values):+.1f} ±{scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values):.1f}"
    )


def check_writing(tagger, folder):
    """Writing the tags, and then taking them all back, leaves the person's keywords as they were."""
    images = sources.list_images(folder)

    def own():
        return {usage.name: usage.rows for usage in inventory.take(images).values()}

    before = own()
    added = sum(len(change.added) for change in sidecars.write(tagger, tagger.tag(images)))
    print(f"Wrote {added:,} keywords. The person's are unchanged: {own() == before}")
    print("The next lesson:", laso_tf.teach(sidecars=folder, output=tagger).changes[0])
    library = sidecars.Library.of(tagger)
    removed = sum(len(change.removed) for image in images for change in library.update(image, []))
    print(f"Took back {removed:,}. The person's are unchanged: {own() == before}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets")
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    extractor = Extractor(SIGLIP)
    library = photo_sets.load(None, "things", training=True, sets=options.sets)
    test = photo_sets.load(None, "things", training=False, sets=options.sets)
    vectors = unit(extractor.vectors(sources.list_images(library.files)))
    names = list(map(path_of, library.names))
    is_held_out = np.isin(library.names, photo_sets.new_labels("things", library))
    # Every training image shows a person.
    is_scored = (library.truth.sum(axis=0) >= MIN_PHOTOS) & ~library.truth.all(axis=0)
    kinds = UNLEARNABLE["develop" if options.develop else "report"]

    results, learned = collections.defaultdict(list), collections.Counter()
    for seed in range(options.seeds):
        rng = np.random.default_rng(seed)
        centres, shoots = scipy.cluster.vq.kmeans2(vectors, SHOOTS, minit="points", seed=seed)
        is_keyworded = library.truth & (rng.random(library.truth.shape) < SHARE)
        true = {name: np.flatnonzero(column) for name, column in zip(names, is_keyworded.T, strict=True)}
        true = {name: rows for name, rows in true.items() if len(rows)}
        with tempfile.TemporaryDirectory() as scratch:
            folder = pathlib.Path(scratch, "photos")
            false = unlearnable_keywords(kinds, shoots, unit(centres), rng)
            files = build(folder, library.files, shoots, true | false)
            start, processor = time.perf_counter(), time.process_time()
            tagger = laso_tf.teach(sidecars=folder)
            print(
                f"Seed {seed}: {len(files):,} photos in {time.perf_counter() - start:.1f} s, "
                f"{time.process_time() - processor:.1f} s of CPU. {tagger.changes[0]}\n"
                f"  true keywords left alone, of {len(true)}:",
                {name: len(rows) for name, rows in true.items() if name not in tagger.labels},
            )
            print("  others learned:", [name for name in tagger.labels if name not in true])
            learned.update(kind for kind in kinds for name in kinds[kind].split(",") if name in tagger.labels)
            taggers = {"names": laso_tf.teach(name=list(true), unlabelled=folder), "sidecars": tagger}
            taggers["at strictness 0"] = copy.deepcopy(tagger).edit(strictness=0)
            for method, each in taggers.items():
                results["library", method].append(
                    figures(predictions(each, files, names), library.truth, ~is_keyworded)
                )
                if not options.develop:
                    results["test images", method].append(
                        figures(predictions(each, test.files, names), test.truth, True)
                    )
            if not seed:
                check_writing(tagger, folder)

    print("Learned, though unlearnable:")
    for kind, listed in kinds.items():
        print(f"  {kind}: {learned[kind]} of {options.seeds * len(listed.split(','))}")
    groups = {"other": ~is_held_out} if options.develop else {"held-out": is_held_out, "other": ~is_held_out}
    for images in dict.fromkeys(images for images, _ in results):
        for group, columns in groups.items():
            means = {
                method: np.mean(results[images, method], axis=0)[columns & is_scored] for method in taggers
            }
            print(f"On the {images}, {len(means['names'])} {group} labels: precision, recall, F1; gain in F1")
            for method, each in means.items():
                gain = with_interval(each[:, 2] - means["names"][:, 2])
                print(f"  {method:16}{each.mean(axis=0).round(1)}; {gain}")


if __name__ == "__main__":
    main()

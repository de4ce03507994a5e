"""Subjects found in made panoramas and long screenshots, read whole and in pieces.

python benchmarks/panoramas.py DATA --sets=SETS            # on `things`' test images
python benchmarks/panoramas.py DATA --sets=SETS --develop  # on its training images

DATA and SETS are as in photo_sets.py. A strip is photos of `things` side by side, or one above another. In a
`lone` strip one has a subject, and the rest are scenery, with only small things in it. In a `crowded` one all
have. A subject is a label whose box covers 5% of its photo. The tagger knows all 80 names, and COCO's training
photos as unlabelled images. Intervals are 95%, over strips.
"""

import argparse
import dataclasses
import io

import names
import numpy as np
from PIL import Image

import laso_tf
import photo_sets
from laso_tf import blas

SHAPES = {"4:1": (4, 1), "11:1": (11, 1), "1:6": (1, 6)}
SHORT_SIDE = 480
MAX_SCENERY_AREA = 0.03


@dataclasses.dataclass(frozen=True)
class Strip:
    """`truth` and `subjects` are (labels,) bool, and `photos` the files that it is made of."""

    image: Image.Image
    photos: list[str]
    truth: np.ndarray
    subjects: np.ndarray


def strips(photos, areas, shape, is_crowded, count):
    """Whole photos, which are stretched a little so that the strip has just that shape."""
    rng, is_tall = np.random.default_rng([*shape, is_crowded]), shape[1] > shape[0]
    with_subject = np.flatnonzero(areas.max(axis=1) >= names.PLAIN_AREA)
    others = with_subject if is_crowded else np.flatnonzero(areas.max(axis=1) < MAX_SCENERY_AREA)
    for subject in rng.permutation(with_subject)[:count]:
        parts = {}
        for row in [subject, *rng.permutation(others)]:
            pixels = np.asarray(Image.open(photos.files[row]).convert("RGB"))
            part = Image.fromarray(pixels.swapaxes(0, 1) if is_tall else pixels)
            part = part.resize((round(SHORT_SIDE * part.width / part.height), SHORT_SIDE))
            if sum(each.width for each in parts.values()) + part.width / 2 > max(shape) * SHORT_SIDE:
                break
            parts[row] = part
        rows = rng.permutation(list(parts))
        pixels = np.hstack([parts[row] for row in rows])
        image = Image.fromarray(pixels.swapaxes(0, 1) if is_tall else pixels)
        yield Strip(
            image.resize((shape[0] * SHORT_SIDE, shape[1] * SHORT_SIDE)),
            [photos.files[row] for row in rows],
            photos.truth[rows].any(axis=0),
            (areas[rows] >= names.PLAIN_AREA).any(axis=0),
        )


def jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


def outcome(tags, made):
    """The share of the subjects that are found, and the false tags on a strip."""
    subjects, truth = (np.array([getattr(strip, part) for strip in made]) for part in ("subjects", "truth"))
    found = (tags & subjects).sum(axis=1) / subjects.sum(axis=1)
    return names.interval(found, 0), names.interval((tags & ~truth).sum(axis=1) / 100, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--sets", required=True)
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--count", type=int, default=40, help="strips of each kind")
    settings = parser.parse_args()
    blas.keep_one_thread()
    photos = photo_sets.load(settings.data, "things", training=settings.develop, sets=settings.sets)
    areas = names.largest_boxes(settings.sets, photos.files, photos.names)
    unlabelled = photo_sets.load(settings.data, "coco", training=True).files
    tagger = laso_tf.teach(name=photos.names, unlabelled=unlabelled)

    def tags(images):
        return np.array([np.isin(photos.names, row.labels) for row in laso_tf.tag(tagger, images)])

    rows, square = [], (tagger.backbone.image_size,) * 2
    for is_crowded in False, True:
        for title, shape in SHAPES.items():
            made = list(strips(photos, areas, shape, is_crowded, settings.count))
            readings = (
                tags([strip.image.resize(square) for strip in made]),
                tags([jpeg(strip.image) for strip in made]),
                np.array([tags(strip.photos).any(axis=0) for strip in made]),
            )
            found, false = zip(*(outcome(each, made) for each in readings), strict=True)
            rows.append([f"{title}, {'crowded' if is_crowded else 'lone'}", *found, *false])
    header = [
        "",
        "found: whole",
        "in pieces",
        "photos apart",
        "false tags: whole",
        "in pieces",
        "photos apart",
    ]
    names.show("Panoramas", rows, header)


if __name__ == "__main__":
    main()

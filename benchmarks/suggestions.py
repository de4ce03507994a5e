"""Runs `suggest`, `teach --keywords` and `tag` on a collection's test images, and draws tags to judge by eye.

python benchmarks/suggestions.py --data=DATA --sets=SETS --collection=things --work=/tmp/things

It prints each command's time, with whatever embeddings the feature store holds,
and writes contact sheets of random tags. A tag that a kind of it implies is not drawn.
A label is *named* if a suggested keyword is that word, or one of its other names in coco_synonyms.tsv. A kind of it,
a parent or a related activity does not count.
"""

import collections
import contextlib
import csv
import json
import pathlib
import subprocess
import sys
import time

import numpy as np
import scipy.stats
from absl import app, flags
from PIL import Image, ImageDraw, ImageFont

import laso_tf
import photo_sets
from laso_tf.backbones.text import SIGLIP
from laso_tf.embeddings.store import FeatureStore
from laso_tf.suggesting import taxonomy
from laso_tf.tagger import keyword_list

_DATA = flags.DEFINE_string("data", None, "The folder of labelled collections: see photo_sets.py.")
_SETS = flags.DEFINE_string("sets", None, "The folder of the larger sets.")
_COLLECTION = flags.DEFINE_string("collection", "things", "Its name.")
_WORK = flags.DEFINE_string("work", None, "A new folder for the keywords, the tagger and the sheets.")
_DEVELOP = flags.DEFINE_bool("develop", False, "Use the training images.")
_SEED = flags.DEFINE_integer("seed", 1, "Of the draw.")
_DRAWN, _COLUMNS, _ROWS, _SIDE, _CAPTION = 100, 5, 4, 236, 20


def run(*arguments, output):
    start = time.perf_counter()
    with open(output, "w") as file:
        subprocess.run([pathlib.Path(sys.executable).with_name("laso"), *arguments], stdout=file, check=True)
    print(f"laso {arguments[0]}: {time.perf_counter() - start:.1f} s")


def keywords_by_label(labels, keywords):
    with open(pathlib.Path(__file__).with_name("coco_synonyms.tsv"), newline="") as file:
        synonyms = {label: others.split(", ") for label, others in csv.reader(file, delimiter="\t")}
    by_word = {keyword.rpartition("|")[2].lower(): keyword for keyword in keywords}
    return {
        label: by_word[word]
        for label in labels
        for word in [label, *synonyms.get(label, ())]
        if word in by_word
    }


def most_often_nearest(files, count):
    """The baseline: the keywords that are most often among an image's five nearest, as plain CLIP would find them."""
    keywords = taxonomy.keywords()
    cosines = laso_tf.embed(files) @ taxonomy.embeddings(keywords, SIGLIP, FeatureStore()).T
    votes = collections.Counter(np.argsort(-cosines)[:, :5].ravel().tolist())
    return [keywords[row] for row, _ in votes.most_common(count)]


def share(count, total):
    low, high = scipy.stats.binomtest(int(count), int(total)).proportion_ci(method="wilson")
    return f"{count} of {total}, {count / total:.0%} ({low:.0%} to {high:.0%})"


def report(labelled, keywords, tags):
    common = [
        name for name, column in zip(labelled.names, labelled.truth.T, strict=True) if column.mean() >= 0.01
    ]
    named = keywords_by_label(labelled.names, keywords)
    baseline = keywords_by_label(common, most_often_nearest(labelled.files, len(keywords)))
    print(f"{len(keywords)} keywords, {np.mean([len(each) for each in tags]):.1f} on an image")
    print(f"{np.mean([not each for each in tags]):.1%} of the images have none")
    print("labels on 1% of the images that are named:", share(len(named.keys() & common), len(common)))
    print("  by as many of the nearest keywords:", share(len(baseline), len(common)))
    print("  not named:", ", ".join(label for label in common if label not in named))
    if named:
        truth = labelled.only(named).truth
        given = np.array([[keyword in each for keyword in named.values()] for each in tags])
        print("by the collection's labels, precision:", share((given & truth).sum(), given.sum()))
        print("  recall:", share((given & truth).sum(), truth.sum()))


def write_sheets(files, tags, folder):
    leaves = [
        (keyword, file)
        for file, own in zip(files, tags, strict=True)
        for keyword in sorted(own)
        if not any(other.startswith(f"{keyword}|") for other in own)
    ]
    drawn = [leaves[row] for row in np.random.default_rng(_SEED.value).permutation(len(leaves))[:_DRAWN]]
    (folder / "drawn.tsv").write_text("".join(f"{keyword}\t{file}\n" for keyword, file in drawn))
    font, per_sheet = ImageFont.load_default(16), _COLUMNS * _ROWS
    for start in range(0, len(drawn), per_sheet):
        sheet = Image.new("RGB", (_COLUMNS * _SIDE, _ROWS * (_SIDE + _CAPTION)), "white")
        for place, (keyword, file) in enumerate(drawn[start : start + per_sheet]):
            left, top = place % _COLUMNS * _SIDE, place // _COLUMNS * (_SIDE + _CAPTION)
            with Image.open(file) as image:
                image.thumbnail((_SIDE - 4, _SIDE - 4))
                sheet.paste(image, (left, top + _CAPTION))
            caption = f"{start + place + 1} {keyword.rpartition('|')[2]}"
            ImageDraw.Draw(sheet).text((left, top), caption, "black", font)
        sheet.save(folder / f"sheet{start // per_sheet + 1}.png")


def main(_):
    labelled = photo_sets.load(_DATA.value or "", _COLLECTION.value, _DEVELOP.value, sets=_SETS.value)
    work = pathlib.Path(_WORK.value).absolute()
    work.mkdir(parents=True)
    files = [str(pathlib.Path(file).absolute()) for file in labelled.files]
    (work / "images.txt").write_text("\n".join(files))
    with contextlib.chdir(work):
        run("suggest", "--images=images.txt", output="keywords.txt")
        run(
            "teach",
            "--keywords=keywords.txt",
            "--unlabelled=images.txt",
            "--output=tagger",
            output="teach.log",
        )
        run("tag", "--tagger=tagger", "--images=images.txt", "--output=tags.jsonl", output="tag.log")
    start = time.perf_counter()
    laso_tf.suggest(files)
    print(f"laso_tf.suggest, on stored embeddings: {time.perf_counter() - start:.1f} s")

    keywords = [keyword.name for keyword in keyword_list.read(work / "keywords.txt").keywords]
    tags = [set(json.loads(line)["labels"]) for line in (work / "tags.jsonl").read_text().splitlines()]
    report(labelled, keywords, tags)
    write_sheets(files, tags, work)


if __name__ == "__main__":
    flags.mark_flag_as_required("work")
    app.run(main)

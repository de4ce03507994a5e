"""False and true tags of clips by their length, on videos that are made from labelled photos.

python benchmarks/video_tags.py DATA SETS [--develop] [--work=FOLDER]

The taggers are taught from names. `--develop` takes training images in place of the evaluation images.
"""

import argparse
import pathlib
import tempfile

import films
import numpy as np

import laso_tf
import photo_sets
from laso_tf.backbones.extractor import Extractor
from laso_tf.clips.pooling import ClipScores
from laso_tf.clips.reader import ClipReader
from laso_tf.data import sources
from laso_tf.learning import decisions
from laso_tf.runs.results import Estimate

SIZE, RATE = (448, 336), 2
SHOTS, SHOT_SECONDS = 600, 2
SCENES, SCENE_SECONDS = 30, 30
CLIPS = 300


def filmed(path, photos, seconds, predictor):
    """For each photo, the log-odds of the frames that laso reads of it, in a video that wanders over each in turn."""
    rng = np.random.default_rng(0)
    if not path.exists():
        views = (
            view for photo in photos for view in films.wander(photo, RATE * seconds, SIZE, rng, speed=0.6)
        )
        films.write(path, views, RATE, SIZE, preset="veryfast", g=str(RATE), sc_threshold="0")
    extractor = Extractor(predictor.backbone)
    (clip,) = extractor.features(sources.list_images(path)).images
    parts = list(ClipReader(extractor).frames(clip))
    log_odds = np.concatenate([predictor.log_odds(part.features) for part in parts])
    shown = np.concatenate([part.starts for part in parts]) // (1000 * seconds)
    return [log_odds[shown == number] for number in range(len(photos))]


def tags(model, shots):
    """Of the clip of these shots: by laso's rule, where any frame has the label, and by the frames' mean score."""
    log_odds = np.concatenate(shots)
    starts = 1000 * np.arange(len(log_odds))
    clip = ClipScores(model)
    clip.add_scored(starts, starts + 1000, log_odds, np.zeros(len(starts), bool))
    scores = decisions.probabilities(log_odds)
    by_mean = model.decide(scores.mean(axis=0, keepdims=True))[0]
    return clip.decide(np.full(len(by_mean), -1)), model.decide(scores).any(axis=0), by_mean


def report(title, model, clips):
    """Each clip is its shots and the labels that they show. Clips share photos, so the intervals are too narrow."""
    given = np.array([tags(model, shots) for shots, _ in clips])
    truth = np.array([shown for _, shown in clips])
    cells = []
    for rule in given.transpose(1, 0, 2):
        false = Estimate.of_samples((rule & ~truth).sum(axis=1))
        rate, recall = (100 * rule[where].mean() for where in (~truth, truth))
        cells.append(f"{false.value:.2f} ±{false.ci95:.2f} / {rate:.1f}% / {recall:.0f}%")
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def taught(arguments, name, **options):
    """A predictor, and shuffled photos that it has not seen."""
    training, test = (
        photo_sets.load(arguments.data, name, each, sets=arguments.sets) for each in (True, False)
    )
    rng = np.random.default_rng(0)
    training = training.take(rng.permutation(len(training.files)))
    unlabelled = (
        training.files[:800]
        if name == "groceries"
        else photo_sets.load(arguments.data, "coco", True).files[:800]
    )
    predictor = laso_tf.teach(name=training.names, unlabelled=unlabelled, **options).predictor
    photos = (
        training.take(slice(800, None)) if arguments.develop else test.take(rng.permutation(len(test.files)))
    )
    return predictor, photos.only(predictor.labels)


def free_labels(arguments, work):
    predictor, photos = taught(arguments, "things")
    rng = np.random.default_rng(0)
    shots = filmed(work / "shots.mp4", photos.files[:SHOTS], SHOT_SECONDS, predictor)
    one_frame = [([shot[:1]], truth) for shot, truth in zip(shots, photos.truth, strict=False)]
    report("one frame", predictor.model, one_frame)
    for count in 5, 30, 150:
        chosen = [rng.choice(SHOTS, count, replace=False) for _ in range(CLIPS)]
        clips = [([shots[row] for row in rows], photos.truth[rows].any(axis=0)) for rows in chosen]
        report(f"{count} scenes, {count * SHOT_SECONDS} s", predictor.model, clips)
    scenes = filmed(work / "scenes.mp4", photos.files[:SCENES], SCENE_SECONDS, predictor)
    for seconds in 1, SCENE_SECONDS:
        clips = [([scene[:seconds]], truth) for scene, truth in zip(scenes, photos.truth, strict=False)]
        report(f"one scene, {seconds} s", predictor.model, clips)


def group(arguments):
    """Each second is another photo of the product, so no video is needed."""
    predictor, photos = taught(arguments, "groceries", one_of="product")
    chunks = Extractor(predictor.backbone).chunks(sources.list_images(photos.files))
    log_odds = np.concatenate([predictor.log_odds(found.features) for found in chunks])
    rng, classes = np.random.default_rng(0), np.flatnonzero(photos.truth.any(axis=0))
    for products, seconds in (1, 1), (1, 10), (1, 60), (2, 10):
        clips = []
        for _ in range(CLIPS):
            chosen = rng.choice(classes, products, replace=False)
            rows = [rng.choice(np.flatnonzero(photos.truth[:, each]), seconds) for each in chosen]
            clips.append(([log_odds[each] for each in rows], photos.truth[np.concatenate(rows)].any(axis=0)))
        report(f"{products} of a group, {seconds} s each", predictor.model, clips)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("sets")
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--work", help="keeps the videos, for another run")
    arguments = parser.parse_args()
    print("False tags a clip / share of the absent labels that are given / recall\n")
    print("| clip | laso | any frame | mean score |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        work = pathlib.Path(arguments.work or temporary, "develop" if arguments.develop else "test")
        work.mkdir(parents=True, exist_ok=True)
        free_labels(arguments, work)
    group(arguments)


if __name__ == "__main__":
    main()

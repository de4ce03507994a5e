"""Whether SigLIP 2 L/16 would learn look-alike classes from five examples better than the presets' B/16 do.

peers/bin/python benchmarks/larger_model.py DATA --sets=SETS

It runs in the environment of benchmarks/requirements.txt, in bfloat16. DATA and SETS are as in photo_sets.py, and
only training images are read. The classes are neighbours in a collection's hierarchy or alphabet, and so alike. In
each episode half of a class's images give its mean embedding, and the rest go to the nearest mean. Intervals are 95%,
over images.
"""

import argparse
import pathlib

import numpy as np
import torch
import transformers
from torch_peers import load_at

import photo_sets

MODELS = {"base-patch16-224": 224, "base-patch16-384": 384, "large-patch16-256": 256}
SHOTS, CLASSES, EPISODES = 5, 14, 200


def subset(settings, name):
    """(classes, 2 × SHOTS) files."""
    photos = photo_sets.load(settings.data, name, training=True, sets=settings.sets)
    order = photos.names
    if name == "groceries":
        paths = sorted(pathlib.Path(settings.sets, name, "keywords.txt").read_text().splitlines())
        order = [leaf for path in paths if (leaf := path.rpartition("|")[2]) in photos.names]
    rng, files = np.random.default_rng(0), np.array(photos.files)
    members = [files[column] for column in photos.only(order).truth.T if column.sum() >= 2 * SHOTS]
    return np.array([rng.permutation(each)[: 2 * SHOTS] for each in members[:CLASSES]])


def embedded(model, size, files):
    with torch.inference_mode():
        batches = ((load_at(size, row) / 127.5 - 1).permute(0, 3, 1, 2).bfloat16() for row in files)
        vectors = torch.stack([model(pixels).pooler_output.float() for pixels in batches])
        return torch.nn.functional.normalize(vectors, dim=-1).numpy()


def accuracies(vectors):
    """For each image, the share of its episodes in which it gets its class."""
    rng, right, asked = np.random.default_rng(0), np.zeros(vectors.shape[:2]), np.zeros(vectors.shape[:2])
    classes = np.arange(len(vectors))[:, None]
    for _ in range(EPISODES):
        examples, queries = np.split(rng.random(right.shape).argsort(axis=1), 2, axis=1)
        means = vectors[classes, examples].mean(axis=1)
        closeness = vectors[classes, queries] @ means.T - (means**2).sum(axis=1) / 2
        right[classes, queries] += closeness.argmax(axis=-1) == classes
        asked[classes, queries] += 1
    return 100 * (right / asked).ravel()


def interval(values):
    return f"{values.mean():.1f} ±{1.96 * values.std(ddof=1) / len(values) ** 0.5:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--sets", required=True)
    settings = parser.parse_args()
    transformers.logging.set_verbosity_error()
    subsets, earlier = {name: subset(settings, name) for name in ("birds", "groceries")}, {}
    for checkpoint, size in MODELS.items():
        model = transformers.SiglipVisionModel.from_pretrained(
            f"google/siglip2-{checkpoint}", dtype=torch.bfloat16
        )
        for name, files in subsets.items():
            results = accuracies(embedded(model, size, files))
            leads = [
                f"{interval(results - other)} over {key}" for key, other in earlier.get(name, {}).items()
            ]
            print(f"{checkpoint}, {files.size} {name}: {interval(results)}", *leads, sep="; ", flush=True)
            earlier.setdefault(name, {})[checkpoint] = results


if __name__ == "__main__":
    main()

"""Distils the corrections that `siglip2_base_160` adds to the default's weights.

python benchmarks/distil_fast_tier.py DATA laso_tf/networks/siglip_160.npz

DATA is as in photo_sets.py. Only COCO's training images are read, without their labels. The network at 160 pixels
learns to give the vocabulary's words the scores that the default gives them at 224. Its position table and its
biases learn, and nothing else does. Raise the preset's `version` with a new file.
"""

import argparse

import keras
import numpy as np
import tensorflow as tf

import photo_sets
from laso_tf import progress
from laso_tf.backbones import presets, text
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import images, sources
from laso_tf.networks import siglip_weights

STUDENT = Backbone(presets.FAST)
BATCH = 6
VALIDATION_IMAGES = 48
REPORTS = 5


def batches(files):
    """Pixels for the student, and the default's features of the same images."""
    extractor = Extractor(text.SIGLIP)
    for start in range(0, len(files), BATCH):
        found = extractor.features(sources.list_images(files[start : start + BATCH]), patches=True)
        pixels = np.array([images.load(each.read(), STUDENT.image_size) for each in found.images], np.float32)
        yield pixels, found.features.vectors, found.features.patches


def losses(outputs, vectors, regions, words):
    """Squared errors of the words' cosines: with the image, with each region, and with each word's best region."""
    ours = [tf.cast(outputs[name], tf.float32) @ words for name in ("vector", "patches")]
    theirs = [vectors @ words, regions @ words]
    errors = ours[0] - theirs[0], ours[1] - theirs[1], tf.reduce_max(ours[1], 1) - tf.reduce_max(theirs[1], 1)
    return 1e4 * tf.stack([tf.reduce_mean(tf.square(error)) for error in errors])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("output")
    parser.add_argument("--images", type=int, default=2400)
    parser.add_argument("--table_rate", type=float, default=4e-3, help="Adam's peak learning rate")
    parser.add_argument("--bias_rate", type=float, default=8e-4)
    settings = parser.parse_args()
    files = photo_sets.load(settings.data, "coco", training=True, whole=True).files
    validation, training = (
        list(batches(files[:VALIDATION_IMAGES])),
        files[VALIDATION_IMAGES:][: settings.images],
    )
    words = tf.constant(text.vocabulary_embeddings(text.SIGLIP).T)

    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    siglip_weights.corrections = dict  # It starts from the resized table.
    model = STUDENT.build()
    learned = {layer.name: layer.weights[-1] for layer in model.layers if layer.weights}
    start = {name: weight.numpy() for name, weight in learned.items()}
    table = [learned["embedding"]]
    biases = [weight for name, weight in learned.items() if name != "embedding"]
    steps = len(training) // BATCH

    def adam(rate):
        schedule = keras.optimizers.schedules.CosineDecay(0.0, steps, warmup_target=rate, warmup_steps=10)
        return keras.optimizers.Adam(schedule, beta_2=0.98)

    optimizers = adam(settings.table_rate), adam(settings.bias_rate)

    @tf.function
    def step(pixels, vectors, regions):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(losses(model(pixels), vectors, regions, words) * [1, 1, 2])
        for optimizer, gradients, weights in zip(
            optimizers, tape.gradient(loss, [table, biases]), [table, biases], strict=True
        ):
            optimizer.apply(gradients, weights)

    forward = tf.function(model)

    def report(done):
        found = np.mean([losses(forward(pixels), *rest, words) for pixels, *rest in validation], axis=0)
        print(f"{done:6} images: validation losses {found.round(2)}", flush=True)

    report(0)
    for number, batch in enumerate(progress.bar(batches(training), "Distilling", steps), 1):
        step(*batch)
        if number % (steps // REPORTS) == 0:
            report(number * BATCH)
    changes = {name: (weight.numpy() - start[name]).astype(np.float16) for name, weight in learned.items()}
    np.savez(settings.output, **changes)


if __name__ == "__main__":
    main()

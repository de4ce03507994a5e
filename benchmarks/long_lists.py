"""How the time of each command grows with a keyword list, on stored features.

python benchmarks/long_lists.py KEYWORDS PHOTOS 250 500 1000

Each size is the start of one random order of the list's keywords, with their parents and synonyms. With `--flat`
it is of their last levels alone. The text tower reads only what the cache lacks, and no earlier size has read.
"""

import argparse
import random
import tempfile
import time

import laso_tf
from laso_tf.backbones import text
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.tagger import keyword_list, labels

PHOTOS = 800


def timed(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def measure(keywords, photos, encoder):
    tags = []
    texts = [text.LabelText(keyword.name, "", keyword.synonyms) for keyword in keywords]
    with tempfile.TemporaryDirectory() as folder:
        return {
            "keywords": len(keywords),
            "text tower": timed(encoder.embed_labels, texts),
            "teach": timed(laso_tf.teach, keywords=keywords, unlabelled=photos, output=folder),
            "show": timed(laso_tf.show, folder),
            "edit": timed(laso_tf.edit, folder, keywords[0].name, threshold=0.9),
            "tag": timed(lambda: tags.extend(len(row.labels) for row in laso_tf.tag(folder, photos))),
            "tags a photo": sum(tags) / len(tags),
            "lines of show": len(laso_tf.show(folder).splitlines()),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("keywords")
    parser.add_argument("photos")
    parser.add_argument("sizes", nargs="+", type=int)
    parser.add_argument("--flat", action="store_true")
    settings = parser.parse_args()

    keywords = list(keyword_list.read(settings.keywords).keywords)
    if settings.flat:
        leaves = {labels.folded(keyword.name.rpartition("|")[2]) for keyword in keywords}
        keywords = [keyword_list.Keyword(leaf) for leaf in sorted(leaves)]
    random.Random(0).shuffle(keywords)
    extractor = Extractor(text.SIGLIP)
    photos = extractor.features(sources.list_images(settings.photos)[:PHOTOS]).images
    encoder = text.TextEncoder(text.SIGLIP, extractor.store)
    print(f"Seconds of CPU, with {len(photos)} photos")
    for size in settings.sizes:
        figures = measure(keywords[:size], photos, encoder)
        print(*(f"{name}: {round(value, 1)}" for name, value in figures.items()), sep=", ", flush=True)


if __name__ == "__main__":
    main()

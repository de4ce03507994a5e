"""`serve` against `tag`, and a second `tag` against the first."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import processes
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.tagging import folder as taggers
from laso_tf.tagging import stream
from rounds import Setting, compare, seconds
from rows.extraction import PHOTOS, folder_of, forget

CLIENTS, TAGGED_TWICE = 8, 10_000


def serve(setting: Setting) -> Iterator[str]:
    """The clients share the server's cores."""
    tagger = taggers.load(setting.tagger)
    images = sources.list_images(str(folder_of(setting.photos[:PHOTOS], setting.work)))
    extractor = Extractor(tagger.backbone)
    shares = [[image.read() for image in images[client::CLIENTS]] for client in range(CLIENTS)]

    def tagged() -> float:
        forget(extractor, setting.work)
        return len(images) / seconds(lambda: list(stream.stream(tagger, images, extractor, print)))

    with processes.serving(setting.tagger, setting.work) as server, ThreadPoolExecutor(CLIENTS) as clients:

        def upload() -> None:
            assert not any(itertools.chain(*clients.map(server.errors, shares)))

        work = f"images through `serve`, {CLIENTS} clients"
        yield from compare(work, lambda: len(images) / seconds(upload), {"`tag`": tagged}, setting.rounds)


def second_tag(setting: Setting) -> Iterator[str]:
    """Whole commands, once. What each takes for one image alone is its start-up."""
    photos, work = setting.photos[1 : TAGGED_TWICE + 1], setting.work
    flags = [f"--tagger={setting.tagger}", f"--cache_dir={work / 'store'}", f"--output={work / 'tags.csv'}"]
    first_photo, folder = setting.photos[0], folder_of(photos, work)
    _, start_up, first, second = (
        processes.laso("tag", *flags, f"--images={images}").seconds
        for images in (first_photo, first_photo, folder, folder)
    )
    first, second = (len(photos) / (each - start_up) for each in (first, second))
    work = f"images in a second `tag` of {len(photos):,}"
    yield f"| {work} | {second:.0f} | the first | {first:.3g} | {second / first:.0f} |"

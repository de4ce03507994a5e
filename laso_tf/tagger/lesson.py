"""One lesson, in two steps. `Lesson.prepare` does the slow work, and `PreparedLesson.add_to` changes the record.

The first fills the feature store, and comes before the tagger is locked. So two lessons at once both finish, and a
failure changes nothing.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor, Found
from laso_tf.backbones.text import LabelText, TextEncoder
from laso_tf.backbones.word_lists import ENGLISH
from laso_tf.data import listing, sources
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.tagger import labels, teaching
from laso_tf.tagger.examples import AnnotationTable
from laso_tf.tagger.fitting import key_of
from laso_tf.tagger.folder import Folder, InMemory
from laso_tf.tagger.keyword_list import Keyword
from laso_tf.tagger.labels import NAME_USES, Label
from laso_tf.tagger.migrations.file_digests import Matcher
from laso_tf.tagger.prediction import Predictor
from laso_tf.tagger.record import Record


@dataclasses.dataclass(frozen=True)
class Lesson:
    """What a tagger is to learn. A setting that is None stays as it is.

    Attributes:
        described: labels by name, each with its description.
        configure: makes further changes. It gets the lesson's labels, before their annotations are added.
    """

    table: AnnotationTable
    described: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    keywords: Sequence[Keyword] = ()
    unlabelled: Images | None = None
    backbone: Backbone | None = None
    name_use: str | None = None
    language: str | None = None
    configure: Callable[[Record, list[Label]], None] | None = None

    @property
    def names(self) -> list[str]:
        given = [*self.described, *(keyword.name for keyword in self.keywords), *self.table.labels]
        return list(dict.fromkeys(map(labels.clean_name, given)))

    @property
    def summary(self) -> str:
        return f"teaching {listing.some(self.names) or 'from unlabelled images'}"

    def prepare(self, current: Predictor, home: Folder | InMemory, store: FeatureStore) -> "PreparedLesson":
        backbone = self.backbone or current.backbone
        labels.check_size(labels=len(set(map(labels.folded, [*current.labels, *self._named]))))
        collection = [] if self.unlabelled is None else sources.list_images(self.unlabelled)
        is_move = backbone.identity != current.backbone.identity or current.stored_version is not None
        if is_move and not collection:
            raise UserError(
                f"To move {home.path or 'it'} to this {backbone.name}, give its photos as --unlabelled."
            )

        extractor = Extractor(backbone, store)
        table, examples = teaching.read_examples(self.table, extractor)
        lacking, matcher, name_use, language = set[str](), None, NAME_USES[0], ENGLISH
        names: Mapping[str, str] = {}
        if home.exists:
            with home.reading() as record:
                name_use, language = record.name_use, record.language
                lacking = record.annotated().difference(record.embedded(key_of(backbone)))
                matcher, names = Matcher.of(record, lacking), record.image_names() if lacking else {}
        places = [*teaching.former_places(lacking, names, store), *collection]
        recovered, aliases = teaching.recover(lacking, matcher, places, extractor)
        sample = teaching.read_sample(collection, extractor)
        texts = self._new_texts(current, self.language or language)
        if texts and backbone.reads_text and (self.name_use or name_use) != "ignore":
            TextEncoder(backbone, store).embed_labels(texts)
        home.keep_private([*examples.images, *sample.images, *(image for image in recovered if image.path)])
        lesson = dataclasses.replace(self, table=table)
        return PreparedLesson(lesson, extractor, is_move, examples, sample, recovered, aliases)

    @property
    def _named(self) -> list[str]:
        return [*self.described, *(keyword.name for keyword in self.keywords)]

    def _new_texts(self, current: Predictor, language: str) -> list[LabelText]:
        """Those that the labels will probably have, and that the record lacks."""
        before = {labels.folded(each.label.name): each.label.text for each in current.fitted}
        after = {name: text._replace(language=language) for name, text in before.items()}
        synonyms = {labels.folded(keyword.name): keyword.synonyms for keyword in self.keywords}
        for name in self.names:
            key = labels.folded(name)
            text = after.get(key, LabelText(name, language=language))
            after[key] = text._replace(
                description=self.described.get(name) or text.description,
                synonyms=synonyms.get(key) or text.synonyms,
            )
        return [text for key, text in after.items() if text != before.get(key)]


@dataclasses.dataclass(frozen=True)
class PreparedLesson:
    """Its images are in the feature store. `recovered` and `aliases` are what `teaching.recover` gave."""

    lesson: Lesson
    extractor: Extractor
    is_move: bool
    examples: Found
    sample: Found
    recovered: Sequence[ImageRef]
    aliases: Mapping[str, str]

    def add_to(self, record: Record, home: Folder | InMemory) -> list[str]:
        """Gives notes for the user. It fits nothing."""
        lesson, backbone = self.lesson, self.extractor.backbone
        record.add_aliases(self.aliases)
        for found in self.examples, self.sample:
            teaching.recognise(record, found.images, None if self.is_move else found.features.vectors)
        if self.is_move:
            record.set_backbone(home.keep_weights(backbone))
        elif record.backbone.identity != backbone.identity:
            raise UserError(f"Another command gave {home.path} another backbone meanwhile. Repeat this one.")
        if lesson.name_use:
            record.set_name_use(lesson.name_use)
        if lesson.language:
            record.set_language(lesson.language)

        for label, words in zip(
            record.add_labels(list(lesson.described)), lesson.described.values(), strict=True
        ):
            if words is not None:
                record.describe(label, words)
        notes = _add_keywords(record, lesson.keywords) if lesson.keywords else []
        if lesson.configure:
            lesson.configure(record, record.add_labels(lesson.names))
        teaching.keep_features(record, self.extractor, [*lesson.table.images, *self.recovered])
        if kept_yeses := teaching.annotate(record, lesson.table):
            notes.append(
                f"Kept {kept_yeses:,} earlier yes(es) that these lists leave out. "
                "To take one back, give it a 0 or a `?`."
            )
        teaching.join_sample(record, self.sample.images, self.extractor)
        return notes


def _add_keywords(record: Record, keywords: Sequence[Keyword]) -> list[str]:
    """A keyword is a label of its own, even where another has it as a synonym. One with no synonyms keeps its old."""
    earlier = record.labels()
    listed = record.add_labels([keyword.name for keyword in keywords], by_synonym=False)
    for label, keyword in zip(listed, keywords, strict=True):
        if keyword.synonyms:
            record.set_synonyms(label, keyword.synonyms)
        record.set_unexported(label, keyword.unexported)
    ids = {label.id for label in listed}
    if unlisted := [repr(label.name) for label in earlier if label.id not in ids]:
        return [
            f"Kept the labels that the list lacks: {listing.some(unlisted, 3)}. `laso edit --remove` drops one."
        ]
    return []

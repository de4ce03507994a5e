"""`laso teach --sidecars`: which edits of keywords become answers. Each does once, and never over a newer answer."""

import collections
import dataclasses
import hashlib
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from laso_tf import progress
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.tagger import prediction
from laso_tf.tagger.array_store import LearnedEdit
from laso_tf.tagger.labels import MAX_IMAGES
from laso_tf.tagger.migrations.file_digests import Matcher
from laso_tf.tagging.sidecars import edits, files, keywords, sampling
from laso_tf.tagging.sidecars.edits import Doubt, Edit
from laso_tf.tagging.sidecars.evidence import Fate
from laso_tf.tagging.sidecars.library import Library

if TYPE_CHECKING:
    from laso_tf.tagger.tagger import Tagger

_LINES = 10
# A keyword that went from all its photos was renamed if this many have another in common, or dropped as a whole.
_RENAMED_FROM = 2
_DROPPED_FROM = 10
_MOST_YESES = 200  # For a label, where there is no room for all.


@dataclasses.dataclass(frozen=True)
class Finding:
    """An edit of one image's keyword for one label, which is an id. `modified` is a time that it is not later than."""

    image: ImageRef
    label: str
    edit: Edit
    modified: float

    @property
    def is_plain(self) -> bool:
        """Whether it is simply a keyword of a person's, which may be of any age."""
        return self.edit.answer and not self.edit.after

    def doubting(self, doubt: Doubt) -> "Finding":
        return dataclasses.replace(self, edit=dataclasses.replace(self.edit, doubt=self.edit.doubt or doubt))


@dataclasses.dataclass
class Lesson:
    """The edits that are news to a tagger.

    Attributes:
        names: of the labels, by id.
        overruled: how many are older than what the tagger was last told of their image.
        passed: a label's id and a photo with its keyword, for which the tagger has no room or no need.
    """

    names: Mapping[str, str]
    learned: list[Finding] = dataclasses.field(default_factory=list)
    doubtful: list[Finding] = dataclasses.field(default_factory=list)
    overruled: int = 0
    passed: list[tuple[str, ImageRef]] = dataclasses.field(default_factory=list)

    @property
    def answers(self) -> dict[str, dict[ImageRef, bool]]:
        """As `Tagger.teach` takes them."""
        answers: dict[str, dict[ImageRef, bool]] = {}
        for each in self.learned:
            answers.setdefault(self.names[each.label], {})[each.image] = each.edit.answer
        return answers

    def remember(self, tagger: "Tagger") -> None:
        """Once the answers are taught: notes which came from keywords, so that taking an edit back counts too."""
        if not (self.learned or self.passed):
            return
        with tagger.writing() as record:
            record.put_passed_keywords(record.passed_keywords().union(itertools.starmap(_mark, self.passed)))
            known = {(each.label, each.path): each for each in record.learned_edits()}
            times = {label: record.last_changed(label) for label in {each.label for each in self.learned}}
            for each in self.learned:
                path = os.path.abspath(each.image.path)
                digest = str(each.image.digest)
                time = times[each.label].get(digest, 0)
                keyword = keywords.spelling(self.names[each.label])
                known[each.label, path] = LearnedEdit(
                    each.label, path, digest, keyword, each.edit.answer, time
                )
            record.put_learned_edits(known.values())

    def report(self, dry_run: bool = False) -> list[str]:
        """A dry run lists every edit."""
        yeses = sum(each.edit.answer for each in self.learned)
        verb = "Would learn" if dry_run else "Learned"
        lines = [f"{verb} nothing from keywords."]
        if self.learned:
            lines = [f"{verb} {yeses:,} yes and {len(self.learned) - yeses:,} no from keywords:"]
            lines += self._lines(self.learned, dry_run)
        if self.doubtful:
            lines.append(f"Left out {len(self.doubtful):,} that may not be your edits:")
            lines += self._lines(self.doubtful, dry_run)
            lines.append("If they all are yours, pass --trust_keywords.")
        if self.overruled:
            lines.append(
                f"Passed over {self.overruled:,} that you have since answered otherwise, or forgotten."
            )
        if self.passed:
            lines.append(
                f"Passed over {len(self.passed):,} more yes(es), which would fill the tagger. Their keywords stay."
            )
        return lines

    def _lines(self, findings: Sequence[Finding], is_whole: bool) -> list[str]:
        lines = [
            f"  {each.image.name}: {'yes' if each.edit.answer else 'no'} for {self.names[each.label]!r}"
            + (f" ({each.edit.doubt})" if each.edit.doubt else "")
            for each in (findings if is_whole else findings[:_LINES])
        ]
        if rest := len(findings) - len(lines):
            lines.append(f"  and {rest:,} more; --dry_run lists all beforehand")
        return lines


def read(tagger: "Tagger", images: Sequence[ImageRef], trust: bool = False) -> Lesson:
    """It changes nothing. With `trust`, doubtful edits count, unless they are surely older than an answer."""
    tagger.reload()
    names = dict(zip(tagger.ids, tagger.labels, strict=True))
    with tagger.reading() as record:
        earlier, passed = record.learned_edits(), record.passed_keywords()
        room = MAX_IMAGES - len(record.annotated())
    findings = _scan(Library.of(tagger), images, earlier)
    findings = [each for each in findings if not each.is_plain or _mark(each.label, each.image) not in passed]
    surplus = _surplus(findings, earlier, images, room // 2)
    lesson = Lesson(names, passed=[(each.label, each.image) for each in surplus])
    findings = _identified(tagger, [each for each in findings if each not in surplus], names)
    with tagger.reading() as record:
        matcher = Matcher.of(record, record.image_names())
        aliases = matcher.match(list({each.image for each in findings}), None) if matcher else {}
        labels = {each.label for each in findings}
        answers = {label: _by_digest(record.explicit_answers(label), aliases) for label in labels}
        times = {label: _by_digest(record.last_changed(label), aliases) for label in labels}
        purged = record.purge_time()
    sources = {(each.label, each.path, each.digest): each for each in earlier}
    for finding in findings:
        digest = str(finding.image.digest)
        answer = answers[finding.label].get(digest)
        if answer == finding.edit.answer:
            continue
        answered = times[finding.label].get(digest, purged)
        source = sources.get((finding.label, os.path.abspath(finding.image.path), digest))
        if source and source.time == answered and source.answer == answer:
            answered = 0  # The answer came from these very keywords, which now say otherwise.
        if answered > finding.edit.after:
            is_known = source is not None and source.answer == finding.edit.answer
            if digest in times[finding.label] and (is_known or answered > finding.modified):
                lesson.overruled += 1
                continue
            finding = finding.doubting(Doubt.ANSWERED)
        if trust:
            finding = dataclasses.replace(finding, edit=dataclasses.replace(finding.edit, doubt=None))
        (lesson.doubtful if finding.edit.doubt else lesson.learned).append(finding)
    return lesson


def _scan(library: Library, images: Sequence[ImageRef], earlier: Sequence[LearnedEdit]) -> list[Finding]:
    spellings = library.writer.keywords
    by_key = collections.defaultdict(set)
    for label, keyword in spellings.items():
        by_key[keywords.key(keyword)].add(label)
    learned: dict[str, dict[str, LearnedEdit]] = collections.defaultdict(dict)
    for each in earlier:
        if spellings.get(each.label) == each.keyword:
            learned[each.path][each.label] = each

    findings = []
    standing = set[str]()  # Labels whose keyword some photo has kept.
    common: dict[str, set[keywords.Key]] = {}  # The keywords of all the photos that a label's went from.
    for image in progress.bar(images, "Reading keywords", unit="image"):
        try:
            with files.naming(image.path):
                photo = library.read(image)
                modified = photo.modified()
        except UserError as error:
            progress.note(str(error))
            continue
        shown = {key for sidecar in photo.sidecars for key in sidecar.lists.paths()}
        entries = [entry for sidecar in photo.sidecars for entry in sidecar.fates]
        before = learned.get(os.path.abspath(image.path), {})
        labels = {entry.label for entry in entries} & spellings.keys()
        labels = labels.union(before, *(by_key.get(key, ()) for key in [*shown, *(e.key for e in entries)]))
        for label in sorted(labels, key=spellings.__getitem__):
            keyword = spellings[label]
            edit = edits.read(photo, label, keyword)
            if not edit and label in before:
                edit = edits.reversal(photo, label, keyword, before[label].answer, before[label].time)
            if edit:
                findings.append(Finding(image, label, edit, modified))
            if edit and not edit.answer:
                others = shown - by_key.keys() - {entry.key for entry in entries}
                common[label] = common.get(label, others) & others
            elif any(Fate.KEPT in sidecar.of_label(label, keyword).values() for sidecar in photo.sidecars):
                standing.add(label)

    noes = collections.Counter(each.label for each in findings if not each.edit.answer)
    wholesale = {
        label
        for label, count in noes.items()
        if label not in standing and count >= (_RENAMED_FROM if common[label] else _DROPPED_FROM)
    }
    return [
        each.doubting(Doubt.WHOLESALE) if each.label in wholesale and not each.edit.answer else each
        for each in findings
    ]


def _mark(label: str, image: ImageRef) -> int:
    """Stands for one photo's keyword in the record, which so holds no path for it."""
    text = os.fsencode(os.path.abspath(image.path)) + b"\0" + label.encode()
    return int.from_bytes(hashlib.sha256(text).digest()[:8])


def _surplus(
    findings: Sequence[Finding], earlier: Sequence[LearnedEdit], images: Sequence[ImageRef], budget: int
) -> set[Finding]:
    """Of a library's own keywords, those beyond a sample of `budget` photos. They are not even embedded."""
    learned = {(each.label, each.path) for each in earlier}
    new = [
        each
        for each in findings
        if each.is_plain and (each.label, os.path.abspath(each.image.path)) not in learned
    ]
    if len({each.image for each in new}) <= budget:
        return set()
    row_of = {image: row for row, image in enumerate(images)}
    rows = collections.defaultdict(list)
    for each in new:
        rows[each.label].append(row_of[each.image])
    chosen = sampling.choose(rows, sampling.runs(images), budget, _MOST_YESES)
    return {each for each in new if row_of[each.image] not in chosen.get(each.label, ())}


def _identified(tagger: "Tagger", findings: Sequence[Finding], names: Mapping[str, str]) -> list[Finding]:
    """With their images' digests, once for each picture. Copies of a picture that disagree say nothing."""
    images = list(dict.fromkeys(each.image for each in findings))
    digests = dict(zip(images, tagger.store.digests(images), strict=True))
    unrecorded = list(dict.fromkeys(each.image for each in findings if each.edit.may_be_copy))
    given = {}
    if unrecorded:
        given = dict(zip(unrecorded, (tags.labels for tags in tagger.tag(unrecorded)), strict=True))
    by_picture = collections.defaultdict(list)
    for each in findings:
        if not isinstance(digest := digests[each.image], str):
            prediction.note_error(tagger.predictor.failure(each.image, str(digest)))
            continue
        if each.edit.may_be_copy and names[each.label] in given[each.image]:
            each = each.doubting(Doubt.COPIED)
        by_picture[each.label, digest].append(dataclasses.replace(each, image=each.image.known_as(digest)))
    groups = ([each for each in group if not each.edit.doubt] or group for group in by_picture.values())
    return [group[0] for group in groups if len({each.edit.answer for each in group}) == 1]


def _by_digest(values: Mapping[str, Any], aliases: Mapping[str, str]) -> dict[str, Any]:
    return {aliases.get(key, key): value for key, value in values.items()}

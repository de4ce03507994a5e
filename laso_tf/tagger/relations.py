"""How labels are related: by a group, whose members exclude each other, and by paths such as `Animals|Cow`."""

import collections
from collections.abc import Iterable, Sequence

from laso_tf.tagger.labels import Label, folded

SEPARATOR = "|"


def path_of(name: str) -> tuple[str, ...]:
    return tuple(folded(part) for part in name.split(SEPARATOR) if part.strip())


class Relations:
    """Of one list of labels.

    Attributes:
        groups: by name, the members. A group that is down to one label is none, and that label is free.
        descendants, ancestors: by id, for the labels that have any. A parent need not be a label itself.
    """

    def __init__(self, labels: Sequence[Label]) -> None:
        self.by_id = {label.id: label for label in labels}
        members = collections.defaultdict(list)
        for label in labels:
            if label.group:
                members[label.group].append(label)
        self.groups = {name: group for name, group in members.items() if len(group) > 1}
        self.descendants: dict[str, list[Label]] = {}
        self.ancestors: dict[str, list[Label]] = {}
        children = [label for label in labels if SEPARATOR in label.name]
        by_path = {path_of(label.name): label for label in labels} if children else {}
        for child in children:
            path = path_of(child.name)
            for parent in filter(None, (by_path.get(path[:depth]) for depth in range(1, len(path)))):
                self.descendants.setdefault(parent.id, []).append(child)
                self.ancestors.setdefault(child.id, []).append(parent)

    def group_of(self, label: Label) -> list[Label]:
        """Its members, this one included, or none if the label is free."""
        return self.groups.get(label.group, [])

    def kin(self, label: Label) -> list[Label]:
        return [*self.ancestors.get(label.id, ()), *self.descendants.get(label.id, ())]

    def needed_for(self, labels: Iterable[Label]) -> set[str]:
        """The ids of all labels whose scores or answers enter the decisions on these."""
        needed: set[str] = set()
        seen_groups: set[str] = set()
        waiting = list(labels)
        while waiting:
            if (label := waiting.pop()).id not in needed:
                needed.add(label.id)
                waiting += self.kin(label)
                if label.group not in seen_groups:
                    seen_groups.add(label.group)
                    waiting += self.group_of(label)
        return needed

"""What one command did to sidecars, counted for its summary."""

import collections
from collections.abc import Iterable

from laso_tf import progress
from laso_tf.data import listing
from laso_tf.tagging.sidecars.library import Change


class Tally:
    """It also tells the user of each change that needs attention, and in a dry run of all.

    Args:
        prints: whether a dry run's changes go to standard output.
    """

    def __init__(self, dry_run: bool = False, prints: bool = False) -> None:
        self.failed = 0
        self._dry_run = dry_run
        self._prints = prints
        self._written: set[str] = set()
        self._keywords = collections.Counter[str]()

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            self.failed += bool(change.fault)
            self._written.update([change.sidecar] if change.is_written else [])
            self._keywords.update(
                added=len(change.added),
                removed=len(change.removed),
                withheld=len(change.withheld),
                doubtful=len(change.doubtful),
                left_to_others=len(change.left_to_others),
                followed=bool(change.copied),
            )
            if change.fault or (self._dry_run and not self._prints):
                progress.note(str(change))
            elif self._dry_run:
                print(change)
            elif change.hidden:
                progress.note(
                    f"{change.sidecar} hides what its photo now has for {listing.some(change.hidden)}, since it was "
                    "edited too. Set the right value in your photo manager."
                )

    def summary(self) -> str:
        summary = (
            f"{'Would write' if self._dry_run else 'Wrote'} to {len(self._written):,} sidecars: "
            f"{self._keywords['added']:,} keywords added and {self._keywords['removed']:,} removed."
        )
        if withheld := self._keywords["withheld"]:
            summary += (
                f" {withheld:,} that you deleted stay deleted; `laso teach --sidecars` learns from them."
            )
        if followed := self._keywords["followed"]:
            summary += f" {followed:,} sidecar(s) took over metadata that had changed in their photos."
        if doubtful := self._keywords["doubtful"]:
            summary += (
                f"\n{doubtful:,} keyword(s) went or came back, and were left so; --dry_run lists them. If your photo "
                "manager wrote an older list, pass --restore. If you did it, run `laso teach --sidecars "
                "--trust_keywords`."
            )
        if others := self._keywords["left_to_others"]:
            summary += (
                f"\n{others:,} keyword(s) were left as another tagger, or a copy of this one, wrote them. "
                "To have this one correct them, pass --take_over."
            )
        return summary

"""The flags of `laso tag`, and which of them go together."""

import dataclasses
import math
import os
from collections.abc import Sequence

from laso_tf import storage
from laso_tf.data.dataset import is_dataset
from laso_tf.data.options import ReadOptions
from laso_tf.errors import UserError
from laso_tf.tagging import formats, sorted_folders
from laso_tf.tagging.formats import Format

STANDARD_OUTPUT = "-"
SETTLE = 2.0


@dataclasses.dataclass(frozen=True)
class Request:
    """`reading` is for `truth`, and `settle` for `watch`."""

    tagger: str
    images: str
    output: str | None = None
    format: str | None = None
    xmp: bool = False
    gallery: str | None = None
    folders: str | None = None
    copy: bool = False
    truth: str | None = None
    reading: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    labels: Sequence[str] | None = None
    dry_run: bool = False
    strict: bool = False
    json: bool = False
    document_root: str | None = None
    ray: str | None = None
    workers: int | None = None
    take_over: bool = False
    restore: bool = False
    watch: bool = False
    settle: float = SETTLE

    @property
    def table_file(self) -> str | None:
        return None if self.output == STANDARD_OUTPUT else self.output

    @property
    def files(self) -> list[str]:
        return [path for path in (self.table_file, self.gallery, self.folders) if path]

    @property
    def prints_tags(self) -> bool:
        if self.output:
            return self.output == STANDARD_OUTPUT
        return bool(self.format) or not (self.xmp or self.gallery or self.folders or self.truth or self.json)

    @property
    def studio_root(self) -> str:
        """Label Studio's document root, or "" for another format."""
        return formats.document_root(self.images, self.document_root) if self.format == "label_studio" else ""

    def choose_format(self) -> Format:
        return formats.choose(self.format, self.table_file, self.studio_root)

    def check(self) -> None:
        if self.watch:
            self._check_watch()
        if self.workers and not self.ray:
            raise UserError(
                "--workers counts Ray's workers. Pass --ray too, or leave it out: all cores are used."
            )
        if self.json and self.prints_tags:
            raise UserError("--json prints the summary, so the tags need a file. Give one as --output.")
        if self.prints_tags and self.format == "parquet":
            raise UserError("Parquet is not text, so it is not printed. Give --output=tags.parquet.")
        if (self.take_over or self.restore) and not self.xmp:
            raise UserError("--take_over and --restore are for sidecars. Pass --xmp too.")
        if self.copy and not self.folders:
            raise UserError("--copy says how to fill --folders. Give that too.")
        if self.folders and is_dataset(self.images):
            raise UserError(f"{self.images} is a dataset, and --folders sorts image files. Give a folder.")
        if self.folders:
            sorted_folders.check_output(self.folders, self.images)
        if self.xmp and is_dataset(self.images):
            raise UserError(
                f"{self.images} is a dataset, and sidecars lie beside image files. Give a folder."
            )

    def _check_watch(self) -> None:
        for flag in "gallery", "truth", "json", "strict", "dry_run", "ray":
            if getattr(self, flag):
                raise UserError(f"--{flag} is for a single pass. Leave out that or --watch.")
        if storage.is_remote(self.images) or not os.path.isdir(self.images) or is_dataset(self.images):
            raise UserError(f"{self.images} is not a folder of images on this machine, which --watch needs.")
        if self.prints_tags and self.format not in (None, "csv", "jsonl"):
            raise UserError("--watch prints only CSV and JSON Lines. Give a file as --output.")
        if not 0 < self.settle < math.inf:
            raise UserError(f"--settle is {self.settle:g}. Give a number of seconds above 0.")

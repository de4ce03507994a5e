"""Measures each kind of work beside its peer, in one run on the same cores. Start-up is left out of both.

    python benchmarks/speed.py --images=photos --run=run --tagger=tagger --peer_python=peers/bin/python

It takes about 20 minutes on two cores, and prints the rows of the table in docs/speed.md.
"""

import pathlib
import sys
import tempfile

from absl import flags

from laso_tf import UserError, cli, quiet

_IMAGES = flags.DEFINE_string(
    "images", None, "A folder of JPEG photos, best of 10,001 or more.", required=True
)
_RUN = flags.DEFINE_string("run", None, "A run with unseen labels, on a frozen backbone.", required=True)
_TAGGER = flags.DEFINE_string("tagger", None, "A tagger, for the tagging and serving rows.", required=True)
_PEER = flags.DEFINE_string("peer_python", sys.executable, "A Python with benchmarks/requirements.txt.")
_ROUNDS = flags.DEFINE_integer("rounds", 10, "Rounds for each side; twice as many for training steps.", 2)
_GROUPS = ("extraction", "step", "pipeline", "fewshot", "serve", "second_tag")
_ONLY = flags.DEFINE_multi_enum("only", _GROUPS, _GROUPS, "The groups of rows to measure.")


def main() -> None:
    quiet.load_tensorflow()
    from rounds import Setting
    from rows import extraction, fewshot, tagging, training

    photos = sorted(pathlib.Path(_IMAGES.value).rglob("*.jpg"))
    if len(photos) < extraction.PHOTOS:
        raise UserError(f"{_IMAGES.value} holds {len(photos)} .jpg files. Give {extraction.PHOTOS} or more.")
    measures = (
        extraction.lines,
        training.step,
        training.pipeline,
        fewshot.lines,
        tagging.serve,
        tagging.second_tag,
    )
    for group in _ONLY.value:
        with tempfile.TemporaryDirectory() as work:
            setting = Setting(
                pathlib.Path(work), photos, _RUN.value, _TAGGER.value, _PEER.value, _ROUNDS.value
            )
            for line in measures[_GROUPS.index(group)](setting):
                print(line, flush=True)


if __name__ == "__main__":
    cli.run(main)

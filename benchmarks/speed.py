"""Measures each kind of work beside its peer, in one run on the same cores. Start-up is left out of both.

    python benchmarks/speed.py --images=photos --peer_python=peers/bin/python

That measures files to tags by the three SigLIP presets, one photo at a time, and the first `teach`, in about six
minutes on two cores. --only picks other groups of rows. It prints the rows of a table in docs/benchmarks.md.
"""

import importlib
import pathlib
import sys
import tempfile

from absl import flags

from laso_tf import UserError, backend, cli, cpus
from laso_tf.embeddings import ENGINES

# group: (module of rows/, its function, whether it needs --run)
_GROUPS = {
    "default": ("tagging", "default", False),
    "fast": ("tagging", "fast", False),
    "detailed": ("tagging", "detailed", False),
    "first": ("starting", "first_teach", False),
    "large": ("tagging", "large", False),
    "resnet": ("tagging", "resnet", False),
    "alone": ("tagging", "alone", False),
    "arrays": ("tagging", "arrays", False),
    "serve": ("tagging", "serve", False),
    "second_tag": ("tagging", "second_tag", False),
    "step": ("training", "step", True),
    "pipeline": ("training", "pipeline", True),
    "fewshot": ("fewshot", "lines", True),
}
_IMAGES = flags.DEFINE_string("images", None, "A folder of JPEG photos.", required=True)
_RUN = flags.DEFINE_string("run", "", "A run with unseen labels on a frozen backbone, for the training rows.")
_PEER = flags.DEFINE_string("peer_python", sys.executable, "A Python with benchmarks/requirements.txt.")
_ROUNDS = flags.DEFINE_integer("rounds", 4, "Rounds for each side; twice as many for training steps.", 2)
_EARLIER = flags.DEFINE_string(
    "earlier_laso", "", "The `laso` command of another release, for the first `teach`."
)
_PHOTOS = flags.DEFINE_integer(
    "photos", 64, "Photos in a round of the default; other backbones get more or fewer.", 8
)
_ENGINE = flags.DEFINE_enum("engine", "auto", ENGINES, "The engine that turns files into tags.")
_ONLY = flags.DEFINE_multi_enum(
    "only", ["default", "detailed", "fast", "alone", "first"], list(_GROUPS), "The groups of rows to measure."
)


def main() -> None:
    from rounds import Setting

    photos = sorted(pathlib.Path(_IMAGES.value).rglob("*.jpg"))
    if len(photos) < 3 * _PHOTOS.value:
        raise UserError(f"{_IMAGES.value} holds {len(photos)} .jpg files. Give {3 * _PHOTOS.value} or more.")
    if needing := [group for group in _ONLY.value if _GROUPS[group][2]]:
        if not _RUN.value:
            raise UserError(f"--only={needing[0]} needs --run.")
        backend.load_tensorflow()
    print(f"{_processor()}, {cpus.count()} CPUs, {_PHOTOS.value} photos to a round", flush=True)
    for module, function, _ in map(_GROUPS.get, _ONLY.value):
        with tempfile.TemporaryDirectory() as work:
            setting = Setting(
                pathlib.Path(work),
                photos,
                _PHOTOS.value,
                _RUN.value,
                _PEER.value,
                _ROUNDS.value,
                _ENGINE.value,
                _EARLIER.value,
            )
            for line in getattr(importlib.import_module(f"rows.{module}"), function)(setting):
                print(line, flush=True)


def _processor() -> str:
    """Virtual machines give only the maker's line of products, so the family and the model are named too."""
    lines = pathlib.Path("/proc/cpuinfo").read_text().splitlines()
    fields = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    useful = [
        flag for flag in ("avx2", "avx512_vnni", "avx512_bf16", "amx_int8") if flag in fields["flags"].split()
    ]
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']}; {', '.join(useful)})"


if __name__ == "__main__":
    cli.run(main)

"""The CPU time of a first `teach`, once the weights are downloaded, against another release's."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from rounds import Round, Setting, compare

PHOTOS, ROUNDS = 20, 2


def first_teach(setting: Setting) -> Iterator[str]:
    """One name and a few photos. The cache is empty, so both towers are prepared. Rates are in runs a CPU-minute."""
    (folder := setting.work / "photos").mkdir()
    for photo in setting.photos[:PHOTOS]:
        shutil.copy(photo, folder)

    def teaching(laso: str) -> Round:
        def one_round() -> float:
            with tempfile.TemporaryDirectory(dir=setting.work) as work:
                flags = ["--name=dog", f"--unlabelled={folder}", f"--output={work}/tagger"]
                start = _cpu_seconds()
                subprocess.run(
                    [laso, "teach", *flags, f"--cache_dir={work}/cache"], check=True, capture_output=True
                )
                return 60 / (_cpu_seconds() - start)

        return one_round

    ours = teaching(os.path.join(os.path.dirname(sys.executable), "laso"))
    work = f"first `teach`s of a name and {PHOTOS} photos, in a minute of CPU"
    if setting.earlier_laso:
        yield from compare(work, ours, {"the earlier release": teaching(setting.earlier_laso)}, ROUNDS)
    else:
        yield f"| {work} | {ours():.3g} | | | |"


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

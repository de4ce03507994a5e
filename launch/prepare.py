"""Downloads and converts a backbone's networks now, for a container or for a machine that will be offline.

laso prepare --backbone=siglip2_base,siglip2_base_384
laso prepare --model=saved
"""

from absl import flags

from laso_tf import backend, cli

_BACKBONE = flags.DEFINE_list(
    "backbone", [], "Backbones, with their text towers. With no other flag, the default one."
)
_TAGGER = flags.DEFINE_string("tagger", None, "A tagger, for its backbone.")
_MODEL = flags.DEFINE_string(
    "model", None, "A folder that `laso export` wrote, for `serve`. It needs no download."
)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf.backbones import preparation, presets
    from laso_tf.backbones.backbone import pretrained
    from laso_tf.tagger.tagger import Tagger

    store = _open_store()
    backbones = [pretrained(name.strip()) for name in _BACKBONE.value]
    if _TAGGER.value:
        backbones.append(Tagger.open(_TAGGER.value, store=store).backbone)
    if not (backbones or _MODEL.value):
        backbones.append(pretrained(presets.DEFAULT))
    for backbone in backbones:
        preparation.prepare_backbone(backbone, store)
        print(f"{backbone.name} is ready.")
    if _MODEL.value:
        backend.load_tensorflow()
        from laso_tf.serving.limits import Limits
        from laso_tf.serving.servable import Versions

        (servable,) = Versions(_MODEL.value, store, Limits()).loaded.values()
        preparation.prepare_network(servable.network, store)
        print(f"Version {servable.version} of {_MODEL.value} is ready.")
    if folders := preparation.folders(backbones, store):
        print("Another machine needs a copy of:", *folders, sep="\n  ")


if __name__ == "__main__":
    cli.run(main)

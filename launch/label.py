"""Opens a local page where you answer yes or no, and keeps the result as a tagger. Repeat it to carry on.

laso label --images=photos --name=surfboard --output=tagger
"""

from absl import flags

from laso_tf import cli
from laso_tf.tfrecords import reading_flags

flags.FLAGS["images"].help = "The folder or dataset to ask about."
flags.mark_flag_as_required("images")
_OUTPUT = flags.DEFINE_string("output", None, "The tagger's folder, new or existing.", required=True)
_NAMES = flags.DEFINE_multi_string("name", [], "A label to learn. The page can add more.")
_EXAMPLES = flags.DEFINE_string(
    "examples", None, "A folder of images that show --name, or anything that `laso convert` reads."
)
_TAGGER = flags.DEFINE_string("tagger", None, "A tagger to start a new --output from. It is not changed.")
_RUN = flags.DEFINE_string("run", None, "A run, for its backbone, and its operators in the search view.")
_BACKBONE = flags.DEFINE_string("backbone", None, "A pretrained backbone; by default siglip2_base.")
_KNOWN = flags.DEFINE_bool(
    "known_classifiers", True, "Start each label from its name. Without it, the tagger ignores names."
)
_LANGUAGE = flags.DEFINE_string(
    "language", None, "Of the tagger's names and of searches, as for `laso teach`. It is kept."
)
_HOST = flags.DEFINE_string("host", "127.0.0.1", "The address to listen on.")
_PORT = flags.DEFINE_integer("port", 8600, "The port; 0 takes any that is free.", 0, 65535)
_BROWSER = flags.DEFINE_bool("browser", True, "Open the page in your browser.")
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf.labelling import command
    from laso_tf.labelling.workspace import Request

    request = Request(
        images=flags.FLAGS.images,
        output=_OUTPUT.value,
        names=_NAMES.value,
        examples=_EXAMPLES.value,
        tagger=_TAGGER.value,
        run=_RUN.value,
        backbone=_BACKBONE.value,
        known_classifiers=_KNOWN.value,
        language=_LANGUAGE.value,
        reading=reading_flags.read_options(),
    )
    tagger = command.run(request, _open_store(), _HOST.value, _PORT.value, _BROWSER.value)
    if tagger and tagger.labels:
        print(tagger.show())
        print(f"Saved {_OUTPUT.value}")


if __name__ == "__main__":
    cli.run(main)

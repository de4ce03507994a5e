"""Lists a tagger's labels and their quality, or all that was said of one label.

laso show --tagger=tagger
laso show --tagger=tagger --label=dog
"""

from absl import flags

from laso_tf import cli

_TAGGER = flags.DEFINE_string("tagger", None, "The tagger's folder.", required=True)
_LABEL = flags.DEFINE_string("label", None, "A label whose examples and answers to list.")


def main() -> None:
    from laso_tf.tagging import summary

    print(summary.show(_TAGGER.value, _LABEL.value))


if __name__ == "__main__":
    cli.run(main)

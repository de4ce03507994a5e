"""Lists a tagger's labels and their quality, or the annotations of one label.

laso show --tagger=tagger
laso show --tagger=tagger --label=dog
"""

import json

from absl import flags

from laso_tf import cli

_TAGGER = flags.DEFINE_string("tagger", None, "The tagger's folder.", required=True)
_LABEL = flags.DEFINE_string("label", None, "A label whose examples and answers to list.")
_ALL = flags.DEFINE_bool("all", False, "List every label, where there are more than fit a screen.")
_JSON = flags.DEFINE_bool("json", False, "Print JSON, for scripts.")


def main() -> None:
    from laso_tf.tagger import summary
    from laso_tf.tagger.tagger import Tagger

    tagger, label = Tagger.open(_TAGGER.value), _LABEL.value
    if not _JSON.value:
        return print(tagger.show(label, in_full=_ALL.value))
    content = summary.as_json(tagger.predictor.only(label))
    if label is None:
        content["label_errors"] = tagger.label_errors()
    else:
        content["labels"][0]["annotations"] = tagger.annotations(label)
    print(json.dumps(content, indent=1))


if __name__ == "__main__":
    cli.run(main)

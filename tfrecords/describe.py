"""Shows what a dataset holds: splits, label counts, rare labels, duplicates and co-occurrence.

Checks every shard, prints a summary, and writes it with a contact sheet as one HTML page.

    laso describe --data=data
"""

from absl import flags

from laso_tf import cli

_DATA = flags.DEFINE_string("data", None, "A dataset made by `laso convert`.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The HTML page. Default: describe.html in the dataset.")


def main() -> None:
    from laso_tf.data import description
    from laso_tf.data.dataset import Dataset

    assert _DATA.value is not None
    page = description.page_path(_DATA.value, _OUTPUT.value)
    described = description.describe(Dataset.open(_DATA.value))
    print(description.as_text(described))
    description.write_page(described, page)
    print(f"\nThe page with the contact sheet is {page}")


if __name__ == "__main__":
    cli.run(main)

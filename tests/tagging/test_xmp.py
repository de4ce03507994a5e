import pytest
from lxml import etree

from laso_tf.errors import UserError
from laso_tf.tagging import xmp

PACKET = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><!-- mine -->
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:e="urn:editor" e:rating="4" e:note="one&#10;two"/>
  <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
   xmlns:digiKam="http://www.digikam.org/ns/1.0/" {}</rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>"""


def keywords(path, name):
    return etree.parse(path).xpath(f"//*[local-name()='{name}']/*/*/text()")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "held",
    [
        "><dc:subject><rdf:Bag><rdf:li>été</rdf:li></rdf:Bag></dc:subject>",
        "><dc:subject>été</dc:subject>",
        'dc:subject="été">',
    ],
)
def test_everything_that_a_sidecar_held_is_kept(tmp_path, held, encoding):
    path = tmp_path / "a.xmp"
    path.write_text(PACKET.format(held), encoding)
    path.chmod(0o640)
    assert xmp.add_keywords(str(path), ["cat", "été"])
    assert keywords(path, "subject") == keywords(path, "hierarchicalSubject") == ["été", "cat"]
    for kept in (
        "<!-- mine -->",
        'e:rating="4"',
        'e:note="one&#10;two"',
        "<?xpacket begin",
        '<?xpacket end="w"?>',
    ):
        assert kept in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o640
    assert not xmp.add_keywords(str(path), ["cat"])


def test_a_keyword_filed_under_another_is_not_repeated(tmp_path):
    path = tmp_path / "a.xmp"
    path.write_text(
        PACKET.format("><digiKam:TagsList><rdf:Seq><rdf:li>pets/cat</rdf:li></rdf:Seq></digiKam:TagsList>")
    )
    xmp.add_keywords(str(path), ["cat", "sofa"])
    assert keywords(path, "TagsList") == ["pets/cat", "sofa"]


@pytest.mark.parametrize("content", ["<x:xmpmeta", "<other/>"])
def test_a_sidecar_that_is_not_understood_is_left_alone(tmp_path, content):
    (tmp_path / "a.xmp").write_text(content)
    with pytest.raises(UserError, match="left as it is"):
        xmp.add_keywords(str(tmp_path / "a.xmp"), ["cat"])
    assert (tmp_path / "a.xmp").read_text() == content


def test_an_existing_sidecar_is_used_by_either_name(tmp_path):
    photo = str(tmp_path / "a.jpg")
    assert xmp.sidecars(photo) == [photo + ".xmp"]
    (tmp_path / "a.xmp").touch()
    assert xmp.sidecars(photo) == [str(tmp_path / "a.xmp")]

"""Each job of the page in Chromium. One test runs the command itself; the rest serve the page from a thread."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from werkzeug.serving import make_server

import laso_tf
from laso_tf.suggesting import taxonomy
from laso_tf.tagger import checks
from tests import standin
from tests.examples import command
from tests.tagging import photos as coloured

pytestmark = pytest.mark.slow
expect.set_options(timeout=45_000)
MARKUP = "<img src=x onerror=alert(1)>"
ANSWERS = {"red0": "yes", "red1": "yes", "red2": "yes", "blue0": "no", "green0": "no", "grey0": "no"}


class Window:
    def __init__(self, tab):
        self.tab, self.find = tab, tab.locator

    def rest(self):
        expect(self.find("body")).to_have_attribute("aria-busy", "false")

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)
            self.rest()

    def go(self, key, view):
        self.press(key)
        expect(self.find("body")).to_have_attribute("data-view", view)

    def shows(self, yes, no, skip):
        for kind, count in {"yes": yes, "no": no, "skip": skip}.items():
            expect(self.find(f"#count-{kind}")).to_have_text(str(count))
        self.rest()

    def says(self, selector, text):
        expect(self.find(selector)).to_contain_text(text)

    def look(self):
        """What has just changed by itself takes no answer."""
        self.tab.wait_for_timeout(450)

    def refitted(self):
        """Waits until the background refit has run, and the page shows it."""
        self.rest()
        expect(self.find("#saved")).to_contain_text("up to date")
        expect(self.find("#reach")).not_to_contain_text("about")
        self.look()

    def deafen(self):
        """It hears no news, as if it were hidden."""
        self.tab.route("**/api/status", lambda route: route.abort())

    def tile(self, box, name):
        return self.find(f'{box} .tile[title="{name}.png"]')


@pytest.fixture
def window(browser):
    """Opens one more. No window may raise an error, or ask anything of another server."""
    context, errors, hosts = browser.new_context(viewport={"width": 1300, "height": 800}), [], set()
    context.set_default_timeout(45_000)
    context.on("weberror", lambda error: errors.append(error.error.stack))
    context.on("request", lambda request: hosts.add(request.url.split("/")[2]))

    def opened(address):
        (tab := context.new_page()).goto(address)
        expect(tab.locator("body")).not_to_have_attribute("data-view", re.compile("loading|waiting"))
        return Window(tab)

    yield opened
    context.close()
    assert not errors and len(hosts) == 1


@pytest.fixture
def served():
    with contextlib.ExitStack() as stack:

        def serve(page, port=0):
            """It ends the server before, as a restart does."""
            stack.close()
            server, stop = (
                make_server("127.0.0.1", port, page.client.application, threaded=True),
                threading.Event(),
            )
            (serving := threading.Thread(target=server.serve_forever)).start()
            (worker := threading.Thread(target=page.workspace.worker.run, args=[stop])).start()
            (counter := threading.Thread(target=page.workspace.overview.run, args=[stop])).start()
            (reader := threading.Thread(target=page.workspace.follow_folder, args=[stop])).start()
            for end in (
                serving.join,
                server.shutdown,
                worker.join,
                counter.join,
                reader.join,
                page.workspace.training_images.wake.set,
                stop.set,
            ):
                stack.callback(end)
            return f"http://127.0.0.1:{server.port}/?token=secret"

        yield serve


def test_a_sitting_with_a_kill_a_full_disk_and_teach_beside_it(photos, output, window):
    with contextlib.ExitStack() as stack:

        def start(port=0):
            words = command(
                "label", f"--images={photos}", f"--output={output}", f"--port={port}", "--nobrowser"
            )
            environment = {name: value for name, value in os.environ.items() if name != "LASO_TOKEN"}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            process = stack.enter_context(subprocess.Popen(words, text=True, env=environment, **pipes))
            stack.callback(process.kill)
            return process, process.stdout.readline().strip()

        process, address = start()
        page = window(address)
        for key, counts in zip("ynsu", [(1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 1, 0)], strict=True):
            page.press(key)
            page.shows(*counts)
        page.says("#toast", "Undid a skip for red")
        page.press("Control+Shift+Z")
        page.shows(1, 1, 1)
        page.find("#one .yes").dblclick(delay=60)
        page.shows(2, 1, 1)
        question = page.find("#file").inner_text()
        page.tab.reload()
        page.says("#file", question)

        unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        page.press("n")
        page.says("#alert", "free space")
        page.says("#file", question)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
        page.press("n")
        page.shows(2, 2, 1)

        process.kill()
        process.wait()
        page.tab.keyboard.press("n")
        page.says("#alert", "not running")
        process, again = start(re.search(r":(\d+)/", address)[1])
        page.says("#alert", "whole address")
        window(again).tab.close()
        page.shows(2, 3, 1)

        laso_tf.teach({MARKUP: {photos / "blue0.png": True}}, output=output)
        expect(page.find("#labels button")).to_have_text(["red", MARKUP])
        page.press("n")
        page.shows(2, 4, 1)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0 and "Saved" in process.stdout.read()
    qualities = [each.fit.quality for each in laso_tf.load(output).predictor.fitted]
    assert [(quality.positives, quality.negatives) for quality in qualities] == [(2, 4), (1, 0)]


def test_grids_in_two_windows(visit, served, window):
    address = served(visit(names=["red", "other"]))
    one, two = window(f"{address}#view=grid"), window(f"{address}#view=grid")
    two.deafen()
    for place in 0, 1, 1, 2:
        one.find("#batch .tile").nth(place).click()
    one.press("j", "k")
    one.says("#send", "2 yes, 9 no")
    two.says("#send", "0 yes, 12 no")
    for each in one, two:  # Whatever the machine's speed, these batches are old, and the next will be new.
        each.tab.evaluate("() => { performance.now = () => 1e9; }")
    one.press("Enter", "Enter")
    one.says("#toast", "Look at them first")
    one.shows(2, 9, 1)
    two.find("#send").click()
    two.says("#toast", "Kept 3 answers")
    two.shows(2, 9, 1)
    one.press("u")
    one.shows(0, 0, 0)
    one.says("#send", "2 yes, 9 no")


def test_the_sidebar_answers_in_place(visit, served, window):
    visited = visit()
    visited.answer(ANSWERS)
    page = window(served(visited))
    for box, place, counts in ("#recent", 4, [(2, 4), (3, 3)]), ("#matches", 1, [(4, 3), (3, 4)]):
        tile = page.find(f"{box} .tile").nth(place)
        name = tile.get_attribute("title")
        for yes, no in counts:
            tile.click(position={"x": 40, "y": 25})
            page.shows(yes, no, 0)
            page.says("#saved", "up to date")
            assert tile.get_attribute("title") == name


def test_review_and_write_out(visit, served, window, photos, output):
    visited = visit()
    visited.answer(ANSWERS)
    page = window(f"{served(visited)}#view=review")
    slider = page.find("#threshold").bounding_box()
    page.tab.mouse.move(slider["x"] + slider["width"] / 2, slider["y"] + 8)
    page.tab.mouse.down()
    page.tab.mouse.move(slider["x"] - 20, slider["y"] + 8)
    page.says("#reach", "37 images will be tagged")
    assert laso_tf.load(output)["red"].label.threshold is None
    page.tab.mouse.up()
    expect(page.find("#auto")).to_be_enabled()
    tiles = page.find("#review-wall .tile")
    expect(tiles.nth(14)).to_be_visible()
    names = [tiles.nth(place).get_attribute("title") for place in range(15)]
    tiles.nth(8).click()
    page.says("#reach", "36 images")
    tiles.nth(10).click(modifiers=["Shift"])
    tiles.nth(14).click(modifiers=["Shift"])
    page.find("#review .range .no").click()
    page.says("#reach", "31 images")
    assert [tiles.nth(place).get_attribute("title") for place in range(15)] == names
    page.press("e")
    page.says("#viewer-facts", "you said no")
    page.press("Escape", "a", "r")
    expect(page.find("#auto")).to_be_disabled()

    page.go("6", "write")
    page.press("x")
    page.says("#report-title", "This would change")
    assert not list(photos.glob("*.xmp"))
    page.press("w")
    page.says("#report-title", f"Changed {len(coloured.tagged(output, photos, 'red'))} sidecar")
    assert (photos / "red0.png.xmp").exists() or (photos / "red0.xmp").exists()
    page.press("t")
    page.says("#report-title", "This would change the tags")
    page.press("w")
    with page.tab.expect_download() as download:
        page.find("#download").click()
    assert download.value.path().read_bytes() == (output / "tags.csv").read_bytes()
    expect(page.find("#download")).not_to_be_focused()


@pytest.mark.parametrize(("kind", "threshold", "meant"), [("unsure", 1, "no"), ("missed", 0, "yes")])
def test_a_click_in_review_means_what_its_list_showed(visit, served, window, output, kind, threshold, meant):
    visited = visit()
    visited.answer({"red0": "yes", "blue0": "no"})
    visited.post("threshold", threshold=1 - threshold)
    visited.settle()
    page = window(f"{served(visited)}#view=review&list={kind}")
    tiles = page.find("#review-wall .tile")
    tiles.nth(0).click()
    page.rest()
    before = page.find("#reach").inner_text()
    laso_tf.edit(output, "red", threshold=threshold)  # As a refit may, this turns every tag in sight.
    expect(page.find("#reach")).not_to_have_text(before)
    page.look()
    name = tiles.nth(1).get_attribute("title")
    tiles.nth(1).click()
    page.rest()
    assert coloured.said(output, "red")[name][0] == meant


def test_search_keeps_its_query_and_shows_answers(visit, served, window):
    visited = visit()
    visited.answer({"red1": "no"})
    page = window(f"{served(visited)}#view=search")
    page.find("#file-name").fill("red0")
    expect(page.find("#search-wall .tile")).to_have_count(1)
    page.tile("#search-wall", "red0").hover()
    page.tab.get_by_role("button", name="Search for what this shows").click()
    expect(page.tile("#search-wall", "red1")).to_have_attribute("data-answer", "no")
    expect(page.find("#search-wall")).to_be_focused()
    page.tile("#query", "red0").get_by_label("Yes").click()
    expect(page.tile("#query", "red0")).to_have_attribute("data-answer", "yes")
    page.tile("#search-wall", "red2").click(position={"x": 40, "y": 60})
    page.rest()
    page.tile("#search-wall", "red3").get_by_label("More like this").click()
    expect(page.find("#query .tile")).to_have_count(2)
    page.tab.reload()
    expect(page.find("#query .tile")).to_have_count(2)
    expect(page.tile("#search-wall", "red2")).to_have_attribute("data-answer", "yes")
    page.press("u")
    expect(page.tile("#search-wall", "red2")).to_have_attribute("data-answer", "")


def test_the_keyboard_alone_names_teaches_checks_and_removes(visit, served, window, photos, output):
    rng = np.random.default_rng(1)
    for number in range(6, 40):
        pixels = rng.normal(coloured.COLOURS["blue"], 12, (24, 32, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(photos / f"blue{number}.png")
    page = window(served(visit(names=[f"label {number}" for number in range(99)])))
    page.go("+", "start")
    page.tab.keyboard.type("blew")
    page.go("Enter", "one")
    expect(page.find("#labels [aria-current=true]")).to_be_in_viewport()
    page.press("F2", "Control+A")
    page.tab.keyboard.type("blue")
    page.press("Enter")
    page.says("#labels [aria-current=true]", "blue")

    def judge(frame):
        page.look()
        page.press("y" if page.find(f"{frame} img").get_attribute("alt").startswith("blue") else "n")

    for _ in range(10):
        judge("#frame")
    page.go("5", "check")
    expect(page.find("#check-start")).to_be_enabled()
    page.press("Enter")
    page.says("#check-progress", "Testing 90%")
    while page.find("#check-run").is_visible():
        judge("#check-frame")
    page.says("#check-verdict", "At least 90% of its tags are right")
    page.says("#badge", "90% precision")
    page.go("4", "review")
    expect(page.find("#review-wall .tile").first).to_be_visible()
    page.press("ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight", "n")
    page.says("#notice", "The checked model stays")
    page.says("#badge", "90% precision")
    page.press("F2", "Tab", "Tab", "Tab", "Tab", "Enter")
    page.says("#toast", "Removed blue")
    assert "blue" not in laso_tf.load(output).labels
    page.press("Enter")
    page.says("#edit", "blue")
    page.press("l")
    page.tab.keyboard.type("l 57")
    page.press("Enter")
    page.says("#edit", "label 57")


@pytest.mark.real
def test_a_typed_name_shows_its_matches_and_where_they_are(visit, served, window, tmp_path):
    page = window(served(visit(output=str(tmp_path / "new"), names=[], known_classifiers=True)))
    expect(page.find("#new-label")).to_be_focused()
    page.tab.keyboard.type("green")
    for place in range(3):
        expect(page.find("#start-wall .tile").nth(place)).to_have_attribute("title", re.compile("green"))
    page.go("Enter", "review")
    page.go("3", "search")
    page.press("/")
    page.tab.keyboard.type("red - blue")
    page.press("Enter")
    expect(page.find("#search-wall .tile").first).to_have_attribute("title", re.compile("red"))
    page.press("e")
    expect(page.find("#viewer canvas")).to_be_visible()


def answers(path, label="red"):
    return {name[:-4]: answer for name, (answer, _) in coloured.said(path, label).items()}


def title(tile):
    return tile.get_attribute("title")[:-4]


@pytest.mark.parametrize(
    ("kind", "meant"), [("tagged", "no"), ("unsure", "no"), ("missed", "yes"), ("skip", "yes")]
)
def test_clicks_mean_the_same_while_refits_turn_the_tags(named, served, window, path, kind, meant):
    visited = named()
    visited.settle()
    if kind == "skip":
        visited.answer(dict.fromkeys(visited.listed("unsure")[:3] + visited.listed("missed")[:3], "skip"))
    page = window(f"{served(visited)}#view=review&list={kind}")
    page.refitted()
    tiles, clicked, fits = page.find("#review-wall .tile"), [], set()
    for place in range(5):
        clicked.append(title(tiles.nth(place)))
        if place % 2:
            page.press("ArrowRight", " ")
        else:
            tiles.nth(place).click()
        page.refitted()
        fits.add(laso_tf.load(path)["red"].fit.key)
    assert len(fits) == 5 and [answers(path)[name] for name in clicked] == [meant] * 5


def test_a_refit_moves_no_thumbnail_from_under_the_pointer(named, served, window, folder, path):
    page = window(served(named()))
    page.refitted()
    tile = page.find("#matches .tile").nth(4)
    tile.hover(position={"x": 40, "y": 25})
    name = title(tile)
    laso_tf.teach(
        {"red": {file: False for file in standin.showing(folder, "red") if file.stem != name}}, output=path
    )
    expect(page.find("#count-no")).not_to_have_text("0")
    page.refitted()
    page.tab.mouse.down()
    page.tab.mouse.up()
    page.says("#count-yes", "1")
    assert answers(path)[name] == "yes"


def test_check_correct_and_write(named, served, window, folder, path):
    page = window(f"{served(named())}#view=check")
    page.tab.set_viewport_size({"width": 1152, "height": 720})
    page.find("#check-form [value='80']").check()

    def check(key_for):
        page.find("#check-start").click()
        page.rest()
        while page.find("#check-run").is_visible():
            page.look()
            name = page.find("#check-frame img").get_attribute("alt")
            page.press("e")
            expect(page.find("#viewer-facts")).to_have_text(re.compile(f"^{name}( · you said \\w+)?$"))
            page.press(key_for(name))

    check(lambda _: "s")
    page.says("#check-why", "0 right and 1 wrong, counting 1 unsure as wrong")
    page.says("#check-next", "asks about the unsure ones again")
    check(lambda name: "y" if "red" in name else "n")
    page.says("#check-verdict", "At least 80%")
    assert page.find("#edit").evaluate("edit => edit.clientWidth > 0 && edit.scrollWidth <= edit.clientWidth")
    checked = set(coloured.tagged(path, folder, "red"))

    page.go("4", "review")
    page.refitted()
    tile = page.find("#review-wall .tile").first
    name = title(tile)
    tile.click()
    page.refitted()
    page.says("#notice", "The checked model stays, so the check holds")
    page.go("6", "write")
    for key, text in ("t", "This would change"), ("w", "Changed the tags"):
        page.press(key)
        page.says("#report-title", text)
    rows = [line.split(",") for line in (path / "tags.csv").read_text().splitlines()[1:]]
    assert {os.path.basename(row[0]) for row in rows if row[1]} == checked - {f"{name}.png"}

    page.find("#learn").click()
    page.says("#badge", "out of date")
    page.says("#report-title", "changed since you wrote them")
    expect(page.find("#download")).to_be_hidden()
    page.press("u")
    page.refitted()
    assert checks.state(laso_tf.load(path)["red"]) == "holds"


def test_the_slider_recovers_from_a_null_drag_and_undoes_its_arrows_at_once(named, served, window, path):
    page = window(f"{served(named(names=['red', 'blue']))}#view=review")
    page.refitted()
    slider, reach = page.find("#threshold"), page.find("#reach").inner_text()
    box, value = slider.bounding_box(), slider.input_value()
    x, y = box["x"] + 8 + (box["width"] - 16) * int(value) / 100, box["y"] + 8
    page.tab.mouse.move(x, y)
    page.tab.mouse.down()
    page.tab.mouse.move(box["x"], y)
    page.says("#reach", "160 images")
    page.tab.mouse.move(x, y)
    page.tab.mouse.up()
    page.find("#review-wall .tile").first.click()
    page.refitted()
    assert page.find("#reach").inner_text() != reach and laso_tf.load(path)["red"].label.threshold is None

    page.press("t", "ArrowRight", "ArrowRight", "ArrowRight")
    assert laso_tf.load(path)["red"].label.threshold is not None
    page.press("Control+z")
    assert laso_tf.load(path)["red"].label.threshold is None and len(answers(path)) == 1
    page.press("Control+z")
    assert answers(path) == {}


def test_undo_takes_back_the_last_thing_done_and_shows_it(named, served, window, path):
    page = window(served(named(names=["red", "blue"])))
    page.refitted()
    page.press("n", "+", "Escape", "Backspace", "Escape", "u")
    page.says("#toast", "Nothing on this screen")
    page.press("1", "j", "F2")
    page.find("#remove").click()
    page.says("#toast", "Removed blue")
    page.press("Control+z")
    page.says("#edit", "blue")
    assert laso_tf.load(path).labels == ["red", "blue"] and len(answers(path)) == 1

    page.go("2", "grid")
    page.find("#batch .tile").first.click()
    page.press("u")
    page.says("#send", "0 yes, 12 no")
    page.go("3", "search")
    page.find("#search-wall .tile").first.hover()
    page.find("#search-wall .tile").first.get_by_text("Start here").click()
    expect(page.find("#query .tile")).to_have_count(1)
    page.press("u")
    expect(page.find("#query .tile")).to_have_count(0)
    assert len(answers(path)) == 1
    page.press("u")
    page.says("#edit", "red")
    assert answers(path) == {}


def test_undo_spares_what_another_window_did(named, served, window, path):
    address = served(named())
    one, two = window(address), window(address)
    one.refitted()
    mine = one.find("#file").inner_text()
    one.press("n")
    expect(two.find("#file")).not_to_have_text(mine)
    two.refitted()
    two.press("y")
    one.shows(1, 1, 0)
    one.press("u")
    assert list(answers(path).values()) == ["yes"]


def test_a_label_removed_or_renamed_elsewhere_takes_no_stray_input(named, served, window, path):
    address = served(named(names=["red", "blue"]))
    editing, hidden = window(address), window(f"{address}#label={laso_tf.load(path).ids[1]}")
    editing.press("F2")
    editing.find("#editor-name").fill("crimson")
    laso_tf.edit(path, "red", remove=True)
    editing.says("#removed", "red has been removed")
    editing.press("Enter", "y")
    assert laso_tf.load(path).labels == ["blue"] and answers(path, "blue") == {}

    hidden.refitted()
    hidden.deafen()
    hidden.says("#alert", "not running")
    laso_tf.load(path).edit("blue", rename="green", relearn=True)
    with hidden.tab.expect_response("**/api/answers") as refusal:
        hidden.press("y")
    assert "renamed blue to green" in refusal.value.json()["error"] and answers(path, "green") == {}


def test_a_rename_says_what_the_label_means(named, served, window, path):
    page = window(f"{served(named())}#view=review")
    page.press("F2")
    page.find("#editor-name").fill("blue")
    page.press("Enter")
    page.says("#toast", "blue still means “red”")
    page.press("F2")
    page.says("#editor-meaning", "It still means red")
    page.find("#editor-relearn").press("Space")
    page.press("Enter")
    page.says("#toast", "now learned from the words “blue”")
    expect(page.find("#review-wall .tile").first).to_have_attribute("title", re.compile("blue"))


def test_review_outlives_a_restart_on_a_changed_folder(named, served, window, folder, scenes):
    address = served(named())
    page = window(f"{address}#view=review")
    page.refitted()
    page.press("ArrowRight")
    for file in standin.showing(folder, "green")[:5]:
        file.unlink()
    served(named(), int(re.search(r":(\d+)/", address)[1]))
    page.says("#read", "155 files")
    expect(page.find("#review-wall .cursor")).to_have_count(0)
    page.refitted()
    assert all("red" in title(tile) for tile in page.find("#review-wall .tile").all()[:12])

    shutil.copy(folder / f"{title(page.find('#review-wall .tile').first)}.png", folder / "copy.png")
    shutil.copy(standin.showing(scenes, "red")[0], folder / "new.png")
    page.says("#news", "1 new")
    page.says("#reach", "1 more as copies")


def test_the_viewer_names_the_label_answers_and_undoes(named, served, window, path):
    page = window(served(named()))
    page.refitted()
    question = page.find("#file").inner_text()[:-4]
    page.press("e")
    page.says("#viewer h1", "Does this show red?")
    page.press("y")
    assert answers(path) == {question: "yes"}
    page.go("4", "review")
    expect(page.find("#review-wall .tile").first).to_be_visible()  # The refit may have delayed the list.
    page.press("ArrowRight", "ArrowRight", "e")
    expect(page.find("#viewer")).to_be_visible()
    page.press("n")
    page.says("#viewer-facts", "you said no")
    page.press("u")
    expect(page.find("#viewer-facts")).not_to_contain_text("you said no")
    assert answers(path) == {question: "yes"}


def test_clearing_the_words_never_searches_for_what_was_subtracted(named, served, window):
    page = window(f"{served(named())}#view=search&words=red")
    first = page.find("#search-wall .tile").first
    expect(first).to_have_attribute("title", re.compile("red"))
    expect(first.get_by_text("∩")).to_have_count(0)
    first.hover()
    first.get_by_text("−").click()
    expect(page.find("#query .tile")).to_have_count(1)
    page.find("#words").fill("")
    page.says("#explained", "nothing to take that away from")
    expect(page.find("#search-wall .tile")).to_have_count(0)


def test_a_group_is_answered_by_class_and_its_confusions_are_reviewed(
    named, single_colours, path, served, window
):
    examples = {colour: standin.showing(single_colours, colour)[:6] for colour in standin.COLOURS}
    changed, kept = examples["green"].pop(), examples["blue"].pop()
    examples["red"] += [changed, kept]
    laso_tf.teach(examples, unlabelled=single_colours, output=path, backbone=standin.NAME)
    page = window(served(named(names=["red", MARKUP])))

    def tags(name):
        return next(laso_tf.load(path).tag([single_colours / name])).labels

    page.press("g")
    page.find("#group-name").fill(MARKUP)
    for box in page.find("#group-members input").all():
        box.check()
    page.find("#grouping .main").click()
    expect(page.find("#labels h2")).to_have_text([MARKUP])
    page.says("#class-title", f"Which {MARKUP} is this?")
    classes = page.find("#one .classes b").all_inner_texts()
    assert sorted(classes) == sorted([*standin.COLOURS, MARKUP])
    page.refitted()

    asked = page.find("#file").inner_text()
    page.press("y", "n", "6", "2")
    page.shows(25, 0, 0)
    assert tags(asked) == [classes[1]]
    page.press("0", "s", "u", "u", "u")
    page.shows(24, 0, 0)
    page.says("#file", asked)
    page.press("/", "i", "m", "g", "Enter")
    page.shows(25, 0, 0)
    assert tags(asked) == [MARKUP]
    page.says("#labels [aria-current=true]", "red")
    page.find("#recent .tile").first.click()
    expect(page.find("#mover")).to_be_visible()
    page.press(str(classes.index(colour := asked[:-4].partition("_")[2]) + 1))
    assert tags(asked) == [colour]
    page.says("#class-title", "Which")
    page.refitted()

    page.go("Shift+Digit4", "review")
    page.find("[data-list=confused]").click()
    tile = page.tile("#review-wall", changed.stem)
    expect(tile.locator(".caption span")).to_have_text(["given as red", "looks like green"])
    page.look()
    tile.get_by_text("Change").click()
    page.refitted()
    expect(tile.locator(".caption > *")).to_have_text(["given as red", "looks like green", "→ green"])
    other = page.tile("#review-wall", kept.stem)
    other.get_by_text("Keep").click()
    expect(other).to_contain_text("kept")
    page.refitted()
    assert (tags(changed.name), tags(kept.name)) == (["green"], ["red"])
    page.press("u")
    expect(other).not_to_contain_text("kept")

    page.find("[data-list=tagged]").click()
    page.says("#list-hint", "Click a wrong one")
    page.refitted()
    page.tile("#review-wall", kept.stem).get_by_text("Move to").click()
    page.find("#mover .classes button", has_text="blue").click()
    page.refitted()
    expect(page.tile("#review-wall", kept.stem)).to_have_attribute("data-answer", "no")
    assert tags(kept.name) == ["blue"]


def test_suggestions_and_the_overview_by_keyboard(named, served, window, monkeypatch):
    monkeypatch.setattr(taxonomy, "keywords", lambda: ["Colours|Blue", "Colours|Green"])
    monkeypatch.setattr(taxonomy, "commonplace", taxonomy.keywords)  # The stand-in scores low.
    page = named(names=[])
    tab = window(served(page))
    expect(tab.find(".suggestion")).to_have_count(2)
    tab.look()
    tab.press("ArrowDown", "Enter")
    expect(tab.find(".suggestion[aria-pressed=true]")).to_have_count(1)
    tab.go("a", "overview")
    expect(tab.find(".label-row .least-sure:has(img)")).to_have_count(2)
    expect(tab.find("#counting")).to_be_empty()
    tab.look()

    tab.press("ArrowDown")
    row = tab.find("#" + tab.find(".label-row.cursor").get_attribute("id"))
    before = row.locator(".reach").inner_text()
    tab.press("t")
    expect(row.locator(".reach")).not_to_have_text(before)
    tab.press("a", "d")
    expect(row.locator(".accept")).to_have_attribute("aria-pressed", "true")
    assert len(page.labels()) == 1
    tab.press("u", "u", "u")
    expect(row.locator(".reach")).to_have_text(before)
    expect(tab.find(".dropped, .accept[aria-pressed=true]")).to_have_count(0)
    name = row.locator(".name").inner_text()
    tab.go("Enter", "review")
    tab.says("#edit", f"Colours › {name}")

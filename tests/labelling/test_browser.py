import signal
import subprocess

import pytest
from playwright.sync_api import expect

from laso_tf.tagging import folder
from tests.examples import command

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture
def start(photos, trained_run, tmp_path):
    processes = []

    def started(port=0):
        flags = (
            f"--images={photos}",
            f"--output={tmp_path}/tagger",
            f"--run={trained_run.path}",
            f"--port={port}",
        )
        words = command("label", *flags, "--name=ring", "--noknown_classifiers", "--nobrowser")
        processes.append(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
        return processes[-1], processes[-1].stdout.readline().strip()

    yield started
    for process in processes:
        process.kill()
        process.communicate()


def shows(tab, yes, no, skip):
    for kind, count in {"yes": yes, "no": no, "skip": skip}.items():
        expect(tab.locator(f"#count-{kind}")).to_have_text(str(count))
    expect(tab.locator("body")).to_have_attribute("aria-busy", "false")


@pytest.mark.slow
def test_a_sitting_with_a_kill_in_the_middle(start, browser, tmp_path):
    process, address = start()
    tab, requested, errors = browser.new_page(), [], []
    tab.on("request", lambda request: requested.append(request.url))
    tab.on("pageerror", lambda error: errors.append(error))
    tab.goto(address)
    shows(tab, 0, 0, 0)
    for key, counts in zip("ynsu", [(1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 1, 0)], strict=True):
        tab.keyboard.press(key)
        shows(tab, *counts)
    tab.locator("#one .yes").dblclick(delay=60)
    shows(tab, 2, 1, 0)
    question = tab.locator("#file").inner_text()
    tab.reload()
    expect(tab.locator("#file")).to_have_text(question)

    other = browser.new_page()
    other.goto(address)
    shows(other, 2, 1, 0)
    for page in other, tab:
        page.keyboard.press("y")
        shows(page, 3, 1, 0)
    other.close()

    process.kill()
    process.wait()
    tab.keyboard.press("n")
    expect(tab.locator("#alert")).to_contain_text("not running")
    process, _ = start(address.split(":")[-1].strip("/"))
    shows(tab, 3, 2, 0)

    tab.keyboard.press("2")
    for place in 0, 1, 1:
        tab.locator("#batch .tile").nth(place).click()
    tab.keyboard.press("Enter")
    shows(tab, 4, 12, 1)

    tab.keyboard.press("3")
    for chips, tool in enumerate(["Start here", "−", "∩", "More", "Less"], 1):
        first = tab.locator("#results .tile").first.get_attribute("data-id")
        tab.locator("#results").get_by_role("button", name=tool).first.click()
        expect(tab.locator("#query .term")).to_have_count(chips)
        expect(tab.locator(f'#results [data-id="{first}"]')).to_have_count(0)
    assert tab.locator("#query").inner_text().split()[:4] == ["−", "(", "∩", ")"]

    tab.get_by_label("New label").fill(MARKUP)
    tab.keyboard.press("Enter")
    shows(tab, 0, 0, 0)
    expect(tab.locator("#labels button")).to_have_text(["ring", MARKUP])
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0 and "Saved" in process.stdout.read()
    tagger = folder.load(tmp_path / "tagger")
    assert [(quality.positives, quality.negatives) for quality in tagger.taught.qualities] == [
        (4, 12),
        (0, 0),
    ]
    assert not errors and all(url.startswith(address) for url in requested)

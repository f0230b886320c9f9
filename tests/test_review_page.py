"""The page itself, in headless Chromium, as a phone and as a desktop."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from bittern_tools.benchmark.archives import serving
from scenes import tone_model
from test_review import CALLS, SITE, TOKEN
from tiers import need, peer, slow

SCRIPT = "<img src=x onerror=alert(1)>"
SCREENS = {
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
}
IS_DRAWN = """canvas => new Set(
    canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data).size > 9"""

pytestmark = slow


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param


@pytest.fixture
def page(screen):
    """It fails the test if a script fails, or anything is asked of another host."""
    chromium, faults = need(shutil.which("chromium"), "chromium"), []
    with peer("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(**SCREENS[screen])
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
        browser.close()
    assert faults == []


@pytest.fixture
def deployment(bittern, write_audio):
    Path("tones.tflite").write_bytes(tone_model([SCRIPT, "=1+1"]))
    write_audio("20240601_050000.wav", CALLS)
    Path("site.yaml").write_text(SITE)
    bittern("replay", ".", "-c", "site.yaml", "-o", "out", "--station", "<b>marsh</b>")

    picture = "-v error -f lavfi -i testsrc=d=4 -pix_fmt yuv420p out/clips/a.mp4"
    subprocess.run([need(shutil.which("ffmpeg"), "ffmpeg"), *picture.split()], check=True)
    with closing(sqlite3.connect("out/log.sqlite")) as log, log:
        log.execute(
            "INSERT INTO clips VALUES (1, 64000, 1, 'video', 0, '', '', 0, 'clips/a.mp4', 0, 0)"
        )


@pytest.mark.usefixtures("deployment")
def test_the_review_flow(page, screen, bittern):
    expect = peer("playwright.sync_api").expect

    def press(button, key, then):
        page.tap(f"#{button}") if screen == "phone" else page.keyboard.press(key)
        if then:
            expect(page.locator("#place")).to_have_text(then)

    def assert_fits():
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]

    with serving("out", "--token", TOKEN) as url:
        page.goto(url)
        page.fill("[name=token]", TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#station h2").first).to_have_text("<b>marsh</b> (out)")
        assert_fits()

        page.click("text=Activity")
        expect(page.locator("#heard p")).to_contain_text("5 detections")
        assert_fits()
        width = page.locator("#heard canvas").bounding_box()["width"]
        page.click("#heard canvas", position={"x": 80 + (width - 80) * 5.5 / 24, "y": 25})
        expect(page.locator("#any-hour")).to_contain_text("2024-06-01, 5h")
        page.select_option("[name=order]", "oldest")
        expect(page.locator("#about")).to_contain_text("05:00:02")
        expect(page.locator("#name")).to_have_text(f"Common {SCRIPT} ({SCRIPT})")
        assert page.locator("#picture canvas").evaluate(IS_DRAWN)
        for player, length_s in [("#sound", 2.5), ("#video", 4)]:
            expect(page.locator(player)).to_have_js_property("duration", length_s)
        assert_fits()

        press("right", "r", "2 of 5")
        expect(page.locator("#video")).to_be_hidden()
        press("wrong", "w", "3 of 5")
        press("relabel", "l", None)
        page.keyboard.type("wren")
        page.keyboard.press("Enter")
        expect(page.locator("#place")).to_have_text("4 of 5")
        press("right", "r", "5 of 5")
        expect(page.locator("#precision")).to_contain_text("1 of 2")
        press("clear", "u", "4 of 5")
        press("previous", "ArrowLeft", "3 of 5")
        expect(page.locator("#verdict")).to_have_text("→ wren")

    press("wrong", "w", "3 of 5")
    expect(page.locator("#trouble")).to_contain_text("not saved")
    rows = bittern.table("detections", "out", "--source", "tones")
    assert [row["verdict"] for row in rows] == ["right", "wrong", "relabelled", "", ""]

"""What each release stored must open whole in every later one. Never change a folder in stored/.

Its audio is synthetic: two tones in seeded noise, from `scenes.scene`, and a clip of them.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

from bittern_tools.review.app import make_app
from bittern_tools.review.survey import Survey

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name, autouse=True)
def _release(request, desk):
    shutil.copytree(request.param, desk, dirs_exist_ok=True)


def assert_holds(rows, name):
    """Later releases may add columns."""
    with Path(name).open() as file:
        then = list(csv.DictReader(file))
    assert [{column: row[column] for column in then[0]} for row in rows] == then


@pytest.mark.parametrize("folder", ["replayed", "live"])
def test_the_log_gives_the_tables_that_it_gave(bittern, folder):
    for table in ("detections", "actions"):
        assert_holds(bittern.table(table, folder), f"{folder}-{table}.csv")
    assert json.loads(bittern("status", folder, "--json").stdout)["listened_s"] > 0


def test_its_verdict_and_clip_can_be_reviewed():
    page = make_app(Survey([Path("replayed")]), None).test_client()
    (item,) = page.get("/api/queue?verdict=relabelled").json["items"]
    assert item["true_label"] == "wren"
    assert page.get(f"/{item['url']}/sound").status_code == 200


def test_its_settings_and_model_run_and_add_to_its_log(bittern):
    before = bittern.table("detections", "replayed")
    shutil.copy("20240601_063000.flac", "20240602_063000.flac")
    bittern("replay", "20240602_063000.flac", "-c", "site.yaml", "-o", "replayed")
    after = bittern.table("detections", "replayed")
    assert after[: len(before)] == before
    assert [row["label"] for row in after[len(before) :]] == [row["label"] for row in before]

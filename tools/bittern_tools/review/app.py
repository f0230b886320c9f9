"""The page's addresses. Files are asked for by their detection, and never by a path."""

import copy
import heapq
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import msgspec
from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from bittern.core.health import PICTURE_BANDS, PICTURE_COLUMNS
from bittern.errors import AudioError, BitternError
from bittern.outputs.health import read_health
from bittern.outputs.log import read_log
from bittern.system.clock import SystemClock
from bittern_tools.field.status import add_the_present
from bittern_tools.labels.recording import BACKGROUND
from bittern_tools.results.detections import Found
from bittern_tools.results.verdicts import Verdict
from bittern_tools.review import sifting
from bittern_tools.review.catalogue import Catalogue
from bittern_tools.review.guard import guard
from bittern_tools.review.hours import local_seconds
from bittern_tools.review.items import Item, detections_at
from bittern_tools.review.sifting import Query
from bittern_tools.review.survey import Site, Survey

_OUTAGES_SHOWN = 12
_ITEM = (
    "/api/items/<int:site>/<int(max=2147483647):stream>/<int(max=9007199254740992):start>/<event>"
)


class _Judgement(msgspec.Struct, forbid_unknown_fields=True):
    verdict: Literal["right", "wrong", "relabelled", "unreviewed"]
    label: Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f]*\Z", max_length=200)] = ""


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


class _Pages:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._clock = survey, SystemClock()

    def _site(self, number: int) -> Site:
        return self._survey.sites[number] if number < len(self._survey.sites) else abort(404)

    def _asked(self) -> tuple[Query, dict[int, Catalogue]]:
        query = msgspec.convert(request.args.to_dict(), Query, strict=False)
        self._survey.catch_up()
        numbers = range(len(self._survey.sites)) if query.site is None else [query.site]
        return query, {number: self._site(number).catalogue for number in numbers}

    def health(self) -> Response:
        reports = []
        for number, catalogue in self._asked()[1].items():
            site, status = self._site(number), copy.deepcopy(catalogue.status)
            health = read_health(site.folder)
            add_the_present(status, site.folder, health, self._clock)
            status.problems += filter(None, [site.problem])
            outages = heapq.nlargest(
                _OUTAGES_SHOWN, catalogue.hours.outages, lambda each: local_seconds(each.time)
            )
            picture = (
                health
                and status.clock
                and {
                    "rows": PICTURE_BANDS,
                    "under_db": health.vitals.picture,
                    "columns_per_s": PICTURE_COLUMNS,
                    "top_hz": catalogue.latest_rate_hz / 2,
                }
            )
            reports.append(
                {"name": site.name, "status": status, "outages": outages, "picture": picture}
            )
        return _json(reports)

    def labels(self) -> Response:
        catalogues, kinds = list(self._asked()[1].values()), self._survey.kinds
        counts = sifting.verdict_counts(catalogues, kinds)
        about = {kind: label for each in catalogues for kind, label in each.labels.items()}
        names = {label.label: label.common_name for label in about.values()}
        for site in self._survey.sites:
            names |= {each.true_label: "" for each in site.verdicts if each.true_label not in names}
        found = [
            {
                "source": source,
                "label": label,
                "common_name": names.get(label, ""),
                "detections": int(count.sum()),
                "reviewed": int(count[:, 1:].sum()),
            }
            for (source, label), count in zip(kinds, counts, strict=True)
            if count.any()
        ]
        sites = [site.name for site in self._survey.sites]
        return _json({"sites": sites, "found": found, "names": [x for x in names.items() if x[0]]})

    def activity(self) -> Response:
        query, catalogues = self._asked()
        return _json(sifting.activity(list(catalogues.values()), self._survey.kinds, query))

    def precision(self) -> Response:
        (query, catalogues), kinds = self._asked(), self._survey.kinds
        if (kind := (query.source or "", query.label)) not in kinds:
            return _json([])
        counts = sifting.verdict_counts(list(catalogues.values()), kinds)[kinds.index(kind)]
        return _json([each._asdict() for each in sifting.precision_by_score(counts)])

    def queue(self) -> Response:
        (query, catalogues), kinds = self._asked(), self._survey.kinds
        page, total, clipless = sifting.queue(list(catalogues.values()), kinds, query)
        items: dict[tuple[int, int], dict[str, Any]] = {}
        for place, (number, catalogue) in enumerate(catalogues.items()):
            if not (indices := [index for at, index in page if at == place]):
                continue
            site = self._site(number)
            with read_log(site.folder) as log:
                for index in indices:
                    stream, start, channel, kind = catalogue.voice_of(index)
                    for found in detections_at(site, log, stream, start):
                        if (found.channel, (found.source, found.label)) == (channel, kinds[kind]):
                            url = f"api/items/{number}/{stream}/{start}/{found.event}"
                            described = Item(site.folder, log, found).describe()
                            items[place, index] = described | {"url": url, "site": site.name}
        in_order = [items[each] for each in page if each in items]
        return _json({"items": in_order, "total": total, "without_clips": clipless})

    @contextmanager
    def _item(self, site: int, stream: int, start: int, event: str) -> Iterator[Item]:
        folder = self._site(site).folder
        with read_log(folder) as log:
            alike = detections_at(self._site(site), log, stream, start)
            found = next((each for each in alike if each.event == event), None)
            yield Item(folder, log, found) if found else abort(404, "There is no such detection.")

    def part_of_item(self, part: str, **address: Any) -> Response:
        with self._item(**address) as item:
            if part == "picture":
                return _json(item.picture(request.args.get("zoom", 0, int)))
            if part == "sound":
                return send_file(item.sound(), "audio/wav")
            return send_file(item.media(part))

    def judge(self, **address: Any) -> Response:
        said = msgspec.json.decode(request.get_data(), type=_Judgement)
        with self._item(**address) as item:
            found = item.found
        verdict = self._verdict(found, said)
        self._site(address["site"]).judge(found.subject, verdict)
        said_back = verdict[1:] if verdict else ("", "")
        return _json(dict(zip(("verdict", "true_label"), said_back, strict=True)))

    def _verdict(self, found: Found, said: _Judgement) -> Verdict | None:
        if said.verdict == "unreviewed":
            return None
        if said.verdict == "wrong" or said.label.strip().casefold() in BACKGROUND:
            return Verdict(found.subject, "wrong", "")
        label = found.label
        if said.verdict == "relabelled":
            label = self._as_spelt(said.label.strip()) or abort(400, "Give the right label.")
        return Verdict(found.subject, "right" if label == found.label else "relabelled", label)

    def _as_spelt(self, typed: str) -> str:
        """A known label, if that or the name of only one was typed in any case."""
        meant: set[str] = set()
        for site in self._survey.sites:
            names = [(each.true_label, each.true_label) for each in site.verdicts]
            for each in site.catalogue.labels.values():
                names += [
                    (name, each.label)
                    for name in (each.label, each.common_name, each.scientific_name)
                ]
            meant |= {
                label for name, label in names if name and name.casefold() == typed.casefold()
            }
        if len(meant) > 1 and typed not in meant:
            abort(400, f"That could be {' or '.join(sorted(meant))}; choose one.")
        return typed if typed in meant or not meant else meant.pop()


def make_app(survey: Survey, token: str | None) -> Flask:
    app, pages = Flask(__name__, static_folder="page"), _Pages(survey)
    guard(app, token)
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    for page in (pages.health, pages.labels, pages.activity, pages.precision, pages.queue):
        app.add_url_rule(f"/api/{page.__name__}", view_func=page)
    app.add_url_rule(
        f"{_ITEM}/<any(picture, sound, clip, video, photo):part>", view_func=pages.part_of_item
    )
    app.add_url_rule(f"{_ITEM}/verdict", view_func=pages.judge, methods=["POST"])

    def explain(kind: Any, status: int, text: str) -> None:
        app.register_error_handler(kind, lambda error: _json({"error": text.format(error)}, status))

    explain(AudioError, 404, "The recording cannot be used: {}.")
    explain(BitternError, 503, "{}")
    explain(OSError, 503, "The card cannot be used: {0.strerror}.")
    explain(msgspec.DecodeError, 400, "{}")
    explain(UnicodeError, 400, "That is not text.")
    app.register_error_handler(
        HTTPException, lambda error: _json({"error": error.description}, error.code)
    )
    return app

// Health, the microphone as it is now, and the latest gaps.
import { ask, byId, bytesOf, count, duration, element, localTime, query, row } from "./common.js";
import { drawSpectrogram } from "./spectrogram.js";

const words = (name) => name.replaceAll("_", " ");

function microphone({ status, picture }) {
  const level = status.level_db;
  if (!picture?.under_db || level === null) return [];
  const underDb = bytesOf(picture.under_db);
  const floorDb = underDb.slice().sort()[Math.floor(0.8 * underDb.length)];
  const shades = Uint8ClampedArray.from(underDb, (db) => 20 + 4 * (floorDb - db));
  const holder = element("div", { className: "spectrogram" });
  const lengthS = underDb.length / picture.rows / picture.columns_per_s;
  drawSpectrogram(holder, shades, picture.rows, picture.top_hz, lengthS);
  const isLive = ["listening", "dead_microphone"].includes(status.state);
  return [
    element("p", {}, `${isLive ? "Input level" : "When it last listened"}: ${level.toFixed(0)} dBFS`),
    element("meter", { min: -100, max: 0, low: -90, high: -10, optimum: -50, value: level }),
    holder,
  ];
}

function facts(status) {
  const kept = [[status.clips, "clip"], [status.videos, "video"], [status.photos, "photo"]];
  const rows = [
    ["Listened", `${duration(status.listened_s)}, with ${count(status.gaps, "gap")}`],
    ["Not listening", Object.entries(status.gap_s).map(([why, s]) => `${words(why)} ${duration(s)}`).join(", ")],
    ["Found", count(status.detections, "detection")],
    ["Kept", kept.filter(([number]) => number).map((each) => count(...each)).join(", ")],
    ["Card", `${(status.free_bytes / 1e9).toFixed(1)} GB free`],
    ["Clock", status.clock],
    ["Times", status.untrusted_runs && `untrusted in ${count(status.untrusted_runs, "run")}`],
    ["Battery", status.battery_v && `${status.battery_v.toFixed(2)} V`],
    ["Behind by", status.lag_s >= 1 && duration(status.lag_s)],
    ["Unsent", status.unsent && count(status.unsent, "message")],
  ];
  const cells = ([name, value]) => element("tr", {}, element("th", {}, name), element("td", {}, value));
  return element("table", {}, ...rows.filter(([, value]) => value).map(cells));
}

function cards(report) {
  const { name, status, outages } = report;
  const mood = { listening: "listening", resting: "", stopped: "" }[status.state] ?? "failing";
  const state = element("span", { className: `badge ${mood}` }, words(status.state));
  const gaps = outages.map(([time, seconds, cause]) => row([localTime(time), duration(seconds), words(cause)]));
  const notice = ({ time_utc, text }) => element("p", { className: "quiet" }, `${localTime(time_utc)} UTC: ${text}`);
  return [
    element("section", {},
      element("div", { className: "heading" }, element("h2", {}, name), state),
      ...status.problems.map((problem) => element("p", { className: "problem" }, problem)),
      ...microphone(report),
      facts(status)),
    element("section", {},
      element("h2", {}, "Latest gaps"),
      gaps.length
        ? element("table", {}, row(["Local time", "Length", "Cause"], "th"), ...gaps)
        : element("p", { className: "quiet" }, "None within a run or a file, other than the schedule's."),
      ...status.notices.reverse().map(notice)),
  ];
}

export async function show() {
  byId("station").replaceChildren(...(await ask(`api/health?${query("site")}`)).flatMap(cards));
}

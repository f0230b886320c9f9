// One detection at a time, to see, hear and judge. The page moves on only once a verdict is stored.
import { ask, byId, bytesOf, count, element, localTime, query, reporting, row } from "./common.js";
import { drawSpectrogram, percent } from "./spectrogram.js";

const SPEEDS = { 0.1: "Played 10 times slower.", 4: "Played 4 times faster." };
const ZOOMS = 4; // Each halves the top frequency.
const sound = byId("sound"), relabelling = byId("relabelling");
const cursor = element("div", { className: "cursor" });

let queue = { items: [], at: 0 };
let isBusy = false, zoom = 0;
const current = () => queue.items[queue.at];
const lastJudged = () => queue.items.slice(0, queue.at + 1).map((item) => !!item.verdict).lastIndexOf(true);

async function fetchMore(into) {
  const wanted = query("site", "kind", "min_score", "verdict", "order", "hour");
  const verdict = wanted.get("verdict");
  const stillMatching = into.items.filter((item) => ["any", item.verdict || "unreviewed"].includes(verdict));
  wanted.set("skip", stillMatching.length);
  const { items, total, without_clips } = await ask(`api/queue?${wanted}`);
  const seen = new Set(into.items.map((item) => item.url));
  Object.assign(into, { total: total + into.items.length - stillMatching.length, without_clips });
  into.items.push(...items.filter((item) => !seen.has(item.url)));
}

async function showPicture(item) {
  const holder = byId("picture");
  const zoomed = zoom;
  holder.replaceChildren();
  try {
    const { shades, rows, top_hz, length_s, span_s, band_hz } = await ask(`${item.url}/picture?zoom=${zoom}`);
    if (item !== current() || zoomed !== zoom) return;
    drawSpectrogram(holder, bytesOf(shades), rows, top_hz, length_s);
    const [left, right] = span_s.map((s) => s / length_s), [bottom, top] = band_hz.map((hz) => hz / top_hz);
    const style = { left: percent(left), right: percent(1 - right), bottom: percent(bottom), top: percent(1 - top) };
    holder.append(element("div", { className: "box", style }), cursor);
  } catch (error) {
    if (item === current()) holder.replaceChildren(element("p", {}, error.message));
  }
}

async function showPrecision(item) {
  const wanted = query("site", "kind");
  for (const key of item ? ["source", "label"] : []) wanted.set(key, item[key]);
  const bins = await ask(`api/precision?${wanted}`);
  if (item !== current()) return;
  const share = (value) => (value === null ? "" : `${Math.round(100 * value)}%`);
  const cells = (bin) => [
    `${bin.low}–${bin.high}`,
    bin.detections.toLocaleString("en"),
    bin.reviewed ? `${bin.right} of ${bin.reviewed}` : "",
    bin.reviewed ? `${share(bin.precision)} (${Math.round(100 * bin.least)}–${Math.round(100 * bin.most)})` : "",
    share(bin.from_here_up),
  ];
  const name = wanted.get("label") || wanted.get("source");
  byId("precision-title").textContent = `Precision by score${name ? `: ${name}` : ""}`;
  const heading = row(["Score", "Found", "Right", "Precision", "And above"], "th");
  byId("precision").replaceChildren(heading, ...bins.map((bin) => row(cells(bin))));
}

function showMedium(player, url) {
  player.hidden = !url;
  if (url) player.src = url;
  else player.removeAttribute("src");
}

function describe(item) {
  byId("name").textContent = item.common_name ? `${item.common_name} (${item.label})` : item.label || item.source;
  byId("verdict").textContent = item.verdict === "relabelled" ? `→ ${item.true_label}` : item.verdict;
  byId("verdict").className = `badge ${item.verdict}`;
  byId("place").textContent = `${queue.at + 1} of ${queue.total.toLocaleString("en")}`;
  byId("about").textContent = [
    item.label ? `Score ${item.score.toFixed(2)}` : `${item.score.toFixed(0)} dB`,
    item.scientific_name,
    item.time && localTime(item.time) + (item.clock === "untrusted" ? " (untrusted)" : ""),
    !byId("site-field").hidden && item.site,
    item.file && `${item.file.split("/").pop()} at ${item.start_s.toFixed(2)} s`,
    item.channel > 1 && `channel ${item.channel}`,
  ].filter(Boolean).join(" · ");
  byId("speed").textContent = SPEEDS[item.speed] ?? "";
  byId("clip").href = `${item.url}/clip`;
}

function display(plays) {
  const item = current();
  leave();
  relabelling.hidden = true;
  byId("item").hidden = !item;
  byId("none").hidden = !!item;
  byId("none").textContent = `Nothing ${queue.at ? "more " : ""}to review here.` +
    (queue.without_clips ? ` No clip was kept of ${count(queue.without_clips, "detection")}.` : "");
  byId("previous").disabled = !queue.at;
  byId("next").disabled = byId("play").disabled = byId("zoom").disabled = !item;
  byId("clear").disabled = lastJudged() < 0;
  showMedium(byId("video"), item?.video_s != null && `${item.url}/video#t=${Math.max(0, item.video_s - 1)}`);
  showMedium(byId("photo"), item?.has_photo && `${item.url}/photo`);
  if (item) {
    describe(item);
    showPicture(item);
    sound.src = `${item.url}/sound`;
    if (plays) play();
  }
  showPrecision(item).catch(() => byId("precision").replaceChildren());
}

function play() {
  sound.currentTime = 0;
  sound.play().catch(() => {}); // A browser may want a touch first, and the player is there for it.
}

function followSound() {
  cursor.style.left = percent(sound.paused ? -1 : sound.currentTime / sound.duration);
  if (!sound.paused) requestAnimationFrame(followSound);
}

async function step(by) {
  const moving = queue, to = Math.max(0, moving.at + by);
  if (to >= moving.items.length) await fetchMore(moving);
  moving.at = Math.min(to, moving.items.length);
  if (moving === queue) display(true);
}

async function judge(verdict, label) {
  const item = current();
  if (!item) return;
  const stored = await ask(`${item.url}/verdict`, { verdict, label }).catch((error) => {
    throw new Error(`That verdict was not saved. ${error.message}`);
  });
  Object.assign(item, stored);
  if (stored.verdict === "relabelled") addName(stored.true_label);
  if (item === current()) await step(verdict === "unreviewed" ? 0 : 1);
}

function addName(label) {
  const names = byId("names");
  if (![...names.options].some((option) => option.value === label)) names.append(new Option("", label));
}

// A key that is pressed while a verdict is on its way must not judge what nobody has yet seen.
const oneAtATime = (work) => {
  const reported = reporting(work);
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    await reported();
    isBusy = false;
  };
};

byId("right").onclick = oneAtATime(() => judge("right"));
byId("wrong").onclick = oneAtATime(() => judge("wrong"));
byId("previous").onclick = oneAtATime(() => step(-1));
byId("next").onclick = oneAtATime(() => step(1));
byId("clear").onclick = oneAtATime(() => {
  queue.at = lastJudged();
  return judge("unreviewed");
});
byId("play").onclick = play;
byId("zoom").onclick = () => {
  zoom = (zoom + 1) % ZOOMS;
  showPicture(current());
};
byId("relabel").onclick = () => {
  relabelling.hidden = false;
  relabelling.elements.label.focus();
  relabelling.elements.label.select();
};
relabelling.onsubmit = oneAtATime(() => judge("relabelled", relabelling.elements.label.value));
sound.onplay = followSound;

addEventListener("keydown", (event) => {
  if (event.key === "Escape") relabelling.hidden = true;
  const isTyping = event.target.matches("input, select, video") && event.target.offsetParent;
  if (byId("review").hidden || isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const buttons = [...document.querySelectorAll("[data-key]")];
  const button = buttons.find((each) => each.dataset.key === event.key.toLowerCase());
  if (button) event.preventDefault();
  button?.click();
});

export function leave() {
  sound.pause();
  byId("video").pause();
}

export async function show() {
  const fresh = (queue = { items: [], at: 0 });
  byId("item").hidden = true;
  await fetchMore(fresh);
  if (fresh === queue) display(false);
}

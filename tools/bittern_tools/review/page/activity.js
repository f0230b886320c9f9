// Days down and hours across: what was heard, and when there was listening.
import { ask, blend, byId, count, duration, element, filters, query } from "./common.js";

const MARGIN = 80, HEADING = 18;
const WARM = [[253, 214, 130], [236, 120, 40], [130, 20, 70]];
const COOL = [[176, 210, 235], [30, 90, 160]];
const rgb = (stops, share) => `rgb(${blend(stops, share)})`;

function calendar(holder, days, colourOf, describe, choose) {
  const width = holder.clientWidth, across = (width - MARGIN) / 24;
  const down = Math.min(22, Math.max(2, Math.floor(560 / days.length)), 8000 / days.length);
  const canvas = element("canvas", { width: 2 * width, height: 2 * (HEADING + down * days.length + 6) });
  const pen = canvas.getContext("2d"), inset = down > 5 ? 1 : 0;
  pen.scale(2, 2);
  pen.font = "11px system-ui";
  pen.textBaseline = "top";
  pen.fillStyle = getComputedStyle(holder).color;
  for (let hour = 0; hour < 24; hour += 3) pen.fillText(`${hour}h`, MARGIN + hour * across, 3);
  days.forEach(({ date }, day) => {
    if (day % Math.ceil(16 / down) === 0) pen.fillText(date, 0, HEADING + day * down + Math.max(0, down / 2 - 6));
  });
  for (let cell = 0; cell < 24 * days.length; cell++) {
    pen.fillStyle = colourOf(cell) ?? "#8881";
    pen.fillRect(MARGIN + (cell % 24) * across, HEADING + Math.floor(cell / 24) * down, across - 1, down - inset);
  }
  const caption = element("p", { className: "quiet" });
  const onCell = (act) => ({ offsetX, offsetY }) => {
    const hour = Math.floor((offsetX - MARGIN) / across), day = Math.floor((offsetY - HEADING) / down);
    if (hour >= 0 && hour < 24 && days[day]) act(24 * day + hour);
  };
  canvas.onpointermove = canvas.onpointerdown = onCell((cell) => (caption.textContent = describe(cell)));
  canvas.onclick = onCell(choose);
  holder.replaceChildren(canvas, caption);
  return caption;
}

function byHourOfDay(detections, listenedS) {
  const total = (values, hour) => values.reduce((sum, value, cell) => sum + (cell % 24 === hour) * value, 0);
  const rates = Array.from({ length: 24 }, (_, hour) => (3600 * total(detections, hour)) / total(listenedS, hour) || 0);
  const most = Math.max(...rates.filter(isFinite), 1e-9);
  const bar = (rate, hour) => element("div", { title: `${hour}h: ${rate.toFixed(1)} an hour` },
    rate === most ? String(+rate.toPrecision(2)) : "",
    element("div", { style: { height: `${(5 * Math.min(rate, most)) / most}rem` } }),
    hour % 3 ? "\u00a0" : `${hour}h`);
  byId("diel").replaceChildren(...rates.map(bar));
}

export async function show() {
  const { days, detections, listened_s, lost_s, undated } = await ask(`api/activity?${query("site", "kind", "min_score")}`);
  const when = (cell) => `${days[Math.floor(cell / 24)].date}, ${cell % 24}h`;
  const describe = (cell) =>
    `${when(cell)}: ${count(detections[cell], "detection")} in ${duration(listened_s[cell])}` +
    (lost_s[cell] ? `; ${duration(lost_s[cell])} lost` : "");
  const most = detections.reduce((a, b) => Math.max(a, b), 1);
  const longestS = listened_s.reduce((a, b) => Math.max(a, b), 1);

  const review = (cell) => {
    if (!detections[cell]) return;
    filters.hour.value = 24 * days[Math.floor(cell / 24)].number + (cell % 24);
    byId("any-hour").textContent = `${when(cell)} ✕`;
    location.hash = "review";
  };
  const heat = (cell) =>
    detections[cell] ? rgb(WARM, Math.log(detections[cell]) / Math.log(most + 1)) : listened_s[cell] ? "#8886" : null;
  const effort = (cell) =>
    lost_s[cell] > listened_s[cell] / 100 ? "#d2382c" : listened_s[cell] ? rgb(COOL, listened_s[cell] / longestS) : null;

  const total = detections.reduce((a, b) => a + b, 0);
  calendar(byId("heard"), days, heat, describe, review).textContent =
    (total ? `${count(total, "detection")}, up to ${most.toLocaleString("en")} in an hour. ` : "No detection with a time. ") +
    (undated ? `Not shown: ${count(undated, "detection")} in files with no time.` : "");
  calendar(byId("listened"), days, effort, describe, () => {}).textContent =
    `${duration(listened_s.reduce((a, b) => a + b, 0))} in all.`;
  byHourOfDay(detections, listened_s);
}

// Chooses the view, and keeps the filters.
import * as activity from "./activity.js";
import { ask, byId, element, filters, query, reporting } from "./common.js";
import * as review from "./review.js";
import * as station from "./station.js";

const VIEWS = { station, activity, review };
const HEALTH_EVERY_MS = 2000;
const viewName = () => (Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "station");

function offer(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

async function fillFilters() {
  const { sites, found, names } = await ask(`api/labels?${query("site")}`);
  byId("site-field").hidden = sites.length < 2;
  offer(filters.site, [["", "All"], ...sites.map((name, number) => [String(number), name])]);
  found.sort((a, b) => !a.label - !b.label || b.detections - a.detections);
  const sources = new Set(found.filter((each) => each.label).map((each) => each.source));
  const option = ({ source, label, common_name, detections }) => [
    JSON.stringify({ source, label }),
    [label || `${source} (detector)`, common_name, label && sources.size > 1 && source, detections.toLocaleString("en")]
      .filter(Boolean).join(" · "),
  ];
  offer(filters.kind, [["", sources.size ? "Every label" : "Every call"], ...found.map(option)]);
  const list = new DocumentFragment();
  for (const [value, label] of names) list.append(element("option", { value, label }));
  byId("names").replaceChildren(list);
}

const show = reporting(async () => {
  const name = viewName();
  if (name !== "review") filters.hour.value = "";
  review.leave();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}`;
  for (const part of document.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.includes(name);
  byId("any-hour").hidden = !filters.hour.value;
  await fillFilters();
  await VIEWS[name].show();
});

async function watchHealth() {
  if (viewName() === "station" && !document.hidden) await reporting(station.show)();
  setTimeout(watchHealth, HEALTH_EVERY_MS);
}

byId("filters").onchange = (event) => {
  event.target.blur(); // The next key is a verdict, and must not choose another option.
  show();
};
byId("filters").onsubmit = (event) => event.preventDefault();
byId("any-hour").onclick = () => {
  filters.hour.value = "";
  show();
};
addEventListener("hashchange", show);
show().then(() => setTimeout(watchHealth, HEALTH_EVERY_MS));

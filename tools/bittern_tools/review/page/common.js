// What every view uses. Text reaches the page only as text nodes, and never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const { style, ...rest } = properties;
  const made = Object.assign(document.createElement(tag), rest);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

export const row = (cells, tag = "td") => element("tr", {}, ...cells.map((c) => element(tag, {}, c)));

export async function ask(url, body) {
  const posting = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(url, posting).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401) location.reload();
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export function showTrouble(error) {
  byId("trouble").textContent = error?.message ?? "";
  byId("trouble").hidden = !error;
}

// A handler whose failure is shown, and not lost.
export const reporting = (work) => async (event) => {
  try {
    await work(event);
    showTrouble(null);
  } catch (error) {
    showTrouble(error);
  }
};

export const filters = byId("filters").elements;

export function query(...names) {
  const chosen = new URLSearchParams();
  for (const name of names.filter((each) => filters[each].value !== "")) {
    const value = filters[name].value;
    const fields = name === "kind" ? JSON.parse(value) : { [name]: value };
    for (const [key, text] of Object.entries(fields)) chosen.set(key, text);
  }
  return chosen;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const localTime = (iso) => iso.slice(0, 19).replace("T", " ");
export const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

export function blend(stops, share) {
  const place = Math.min(Math.max(share, 0), 0.9999) * (stops.length - 1);
  const [low, high] = stops.slice(Math.floor(place));
  return low.map((value, channel) => value + (high[channel] - value) * (place % 1));
}

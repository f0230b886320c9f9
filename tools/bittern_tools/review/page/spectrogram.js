import { blend, element } from "./common.js";

const HEAT = [[0, 0, 4], [60, 16, 110], [140, 40, 128], [222, 74, 104], [254, 160, 110], [252, 253, 190]];
const COLOURS = Array.from({ length: 256 }, (_, shade) => [...blend(HEAT, shade / 255), 255]);

export const percent = (share) => `${100 * share}%`;

function ticks(most, wanted) {
  const power = 10 ** Math.floor(Math.log10(most / wanted));
  const step = power * [1, 2, 5, 10].find((factor) => most / (factor * power) <= wanted);
  return Array.from({ length: Math.floor((0.95 * most) / step) }, (_, n) => +((n + 1) * step).toPrecision(4));
}

// `shades` has a byte for each row of each column, from the bottom left.
export function drawSpectrogram(holder, shades, rows, topHz, lengthS) {
  const canvas = element("canvas", { width: Math.max(1, shades.length / rows), height: rows });
  const image = new ImageData(canvas.width, rows);
  shades.forEach((shade, place) => {
    const pixel = (rows - 1 - (place % rows)) * canvas.width + Math.floor(place / rows);
    image.data.set(COLOURS[shade], 4 * pixel);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  const mark = (text, style) => element("span", { style }, text);
  const hertz = (hz) => (topHz < 3000 ? `${hz} Hz` : `${hz / 1000} kHz`);
  const seconds = (s) => (lengthS < 1 ? `${Math.round(1000 * s)} ms` : `${s} s`);
  holder.replaceChildren(
    canvas,
    ...ticks(topHz, 6).map((hz) => mark(`– ${hertz(hz)}`, { left: 0, bottom: `calc(${percent(hz / topHz)} - .7em)` })),
    ...ticks(lengthS, 6).map((s) => mark(`|${seconds(s)}`, { bottom: 0, left: percent(s / lengthS) })),
  );
}

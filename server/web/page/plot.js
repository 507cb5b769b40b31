// Draws a result: a number, a series, or a map with a slider for each further axis.

const MARGIN = { top: 10, right: 44, bottom: 42, left: 62 };
const MAX_HEIGHT = 360;
const LEGEND_WIDTH = 76;
// Samples of the viridis colour map, which is in the public domain.
const COLOURS = [[68, 1, 84], [72, 40, 120], [62, 74, 137], [49, 104, 142], [38, 130, 142],
  [31, 158, 137], [53, 183, 121], [110, 206, 88], [181, 222, 43], [253, 231, 37]];

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const text = (x, y, anchor, content, more = {}) => svg("text", { x, y, "text-anchor": anchor, ...more }, content);
const rounded = (number) => String(Number(number.toPrecision(7)));
const shown = (value) => value === null ? "missing" : typeof value === "number" ? rounded(value) : String(value);
const clamped = (index, extent) => Math.max(0, Math.min(extent - 1, index));
// A complex number is drawn as its magnitude, and a date as its year with a fraction.
const yearOf = (date) => 1970 + Date.parse(date.replace(/T\d\d$/, "$&:00")) / (365.2425 * 864e5);
const numberOf = (value) => value === null ? NaN : Array.isArray(value) ? Math.hypot(...value)
  : typeof value === "string" ? yearOf(value) : Number(value);

// An axis may have a name that every object has, such as "constructor".
export const coordinateOf = (all, name) => Object.hasOwn(all, name) ? all[name] : undefined;

// Gives a function from an index to its label. Dates lose a time of day that is always midnight.
export function shownLabels(coordinate, extent) {
  if (!coordinate || !extent) return String;
  const { data, attrs } = coordinate;
  if (!attrs.calendar) return (index) => String(data[index]);
  const atMidnight = data.every((date) => date?.endsWith("T00:00:00") ?? true);
  return (index) => (data[index] ?? "missing").replace(atMidnight ? /T.*/ : /:00$/, "");
}

function rangeOf(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) return [0, 1];
  const pad = low === high ? Math.abs(low) / 100 || 1 : 0;
  return [low - pad, high + pad];
}

// About `count` round numbers between the two.
function roundNumbers([low, high], count) {
  const rough = (high - low) / count;
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(rough))).find((one) => one >= rough);
  const first = Math.ceil(low / step);
  const length = Math.min(Math.floor(high / step) - first + 1, 2 * count) || 0;
  return Array.from({ length }, (_, at) => (first + at) * step);
}

// Indices to label, with room for each label. Numbers that are round are preferred.
function labelledIndices({ extent, label, coordinate }, length, isHorizontal) {
  const room = isHorizontal ? 7.5 * Math.min(20, Math.max(label(0).length, label(extent - 1).length)) + 28 : 34;
  const most = Math.max(1, Math.floor(length / room));
  const numbers = coordinate?.data;
  if (extent > most && typeof numbers?.[0] === "number") {
    const found = roundNumbers(rangeOf(numbers), most).map((number) => numbers.indexOf(number));
    if (found.length > 1 && !found.includes(-1)) return found;
  }
  const step = Math.ceil(extent / most);
  return Array.from({ length: Math.ceil(extent / step) }, (_, at) => at * step);
}

const clipped = (label, most) => label.length > most ? `${label.slice(0, most - 1)}…` : label;
const titleOf = ({ name, coordinate }) => coordinate?.attrs.units ? `${name} (${coordinate.attrs.units})` : name;

// Each index has an equal share of the width.
function bottomAxis(axis, width, height) {
  const labels = labelledIndices(axis, width, true).map((index) =>
    text((index + 0.5) * width / axis.extent, height + 17, "middle", clipped(axis.label(index), 20)));
  return [...labels, text(width / 2, height + 35, "middle", titleOf(axis))];
}

function figure(outerWidth, width, height, parts, onPoint) {
  const area = svg("rect", { width, height, fill: "transparent" });
  area.addEventListener("pointermove", (event) => {
    const box = area.getBoundingClientRect();
    onPoint((event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
  });
  return svg("svg", { viewBox: `0 0 ${outerWidth} ${height + MARGIN.top + MARGIN.bottom}`, role: "img" },
    svg("g", { transform: `translate(${MARGIN.left} ${MARGIN.top})` }, ...parts, area));
}

function series(values, axis, outerWidth, readout) {
  const [width, height] = [outerWidth - MARGIN.left - MARGIN.right, 300];
  const numbers = values.map(numberOf);
  const [low, high] = rangeOf(numbers);
  const y = (value) => height * (0.95 - 0.9 * (value - low) / (high - low));
  const point = (index) => `${((index + 0.5) * width / axis.extent).toFixed(1)} ${y(numbers[index]).toFixed(1)}`;
  const has = (index) => Number.isFinite(numbers[index]);
  const present = [...numbers.keys()].filter(has);
  const dotted = present.filter((index) => axis.extent <= 60 || !(has(index - 1) || has(index + 1)));
  const grid = roundNumbers([low, high], 7).flatMap((value) => [
    svg("line", { class: "grid", x2: width, y1: y(value), y2: y(value) }), text(-8, y(value) + 4, "end", rounded(value))]);
  return figure(outerWidth, width, height, [
    ...grid, ...bottomAxis(axis, width, height),
    svg("path", { class: "series", d: present.map((index) => (has(index - 1) ? "L" : "M") + point(index)).join("") }),
    svg("path", { class: "dots", d: dotted.map((index) => `M${point(index)}h0`).join("") }),
  ], (x) => {
    const index = clamped(Math.floor(x * axis.extent), axis.extent);
    readout.textContent = `${axis.name} ${axis.label(index)}: ${shown(values[index])}`;
  });
}

// An image whose pixels' colours come from numbers between 0 and 1. NaN is transparent.
function picture(columns, rows, shareAt, attributes) {
  const canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  const pixels = new ImageData(columns, rows);
  for (let at = 0; at < columns * rows; at++) {
    const place = Math.max(0, Math.min(1, shareAt(at % columns, Math.floor(at / columns)))) * (COLOURS.length - 1);
    if (Number.isNaN(place)) continue;
    const [below, above] = [COLOURS[Math.floor(place)], COLOURS[Math.ceil(place)]];
    pixels.data.set([...below.map((level, channel) => level + (above[channel] - level) * (place % 1)), 255], 4 * at);
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return svg("image", { href: canvas.toDataURL(), preserveAspectRatio: "none", ...attributes });
}

function map(values, [down, across], [low, high], outerWidth, readout) {
  const room = outerWidth - MARGIN.left - LEGEND_WIDTH;
  // Cells are square, unless that would make a sliver.
  const aspect = Math.max(0.25, Math.min(2, down.extent / across.extent));
  const width = Math.min(room, MAX_HEIGHT / aspect);
  const height = width * aspect;
  // Numbers rise upward, so that north is at the top.
  const ends = down.coordinate?.data;
  const rises = typeof ends?.[0] === "number" && ends[0] < ends.at(-1);
  const rowAt = (line) => rises ? down.extent - 1 - line : line;
  const [columns, rows] = [across, down].map(({ extent }) => Math.min(extent, 2048));
  const cell = (x, y) => [rowAt(clamped(Math.floor(y * down.extent), down.extent)), clamped(Math.floor(x * across.extent), across.extent)];
  const shareAt = (column, line) => {
    const [row, place] = cell((column + 0.5) / columns, (line + 0.5) / rows);
    return (numberOf(values[row][place]) - low) / (high - low);
  };
  return figure(outerWidth, width, height, [
    svg("rect", { class: "frame", width, height }), picture(columns, rows, shareAt, { class: "map", width, height }),
    ...bottomAxis(across, width, height),
    ...labelledIndices(down, height, false).map((index) =>
      text(-8, (rowAt(index) + 0.5) * height / down.extent + 4, "end", clipped(down.label(index), 7))),
    text(-height / 2, -50, "middle", titleOf(down), { transform: "rotate(-90)" }),
    picture(1, 256, (_, line) => 1 - line / 255, { x: width + 12, width: 12, height }),
    ...roundNumbers([low, high], 7).map((value) => text(width + 29, height * (high - value) / (high - low) + 4, "start", rounded(value))),
  ], (x, y) => {
    const [row, column] = cell(x, y);
    readout.textContent = `${down.name} ${down.label(row)}, ${across.name} ${across.label(column)}: ${shown(values[row][column])}`;
  });
}

function slider(axis, onMove) {
  const input = Object.assign(document.createElement("input"), { type: "range", max: axis.extent - 1, value: 0 });
  const output = Object.assign(document.createElement("output"), { value: axis.label(0) });
  input.addEventListener("input", () => {
    output.value = axis.label(input.valueAsNumber);
    onMove();
  });
  const label = document.createElement("label");
  label.append(axis.name, input, output);
  return label;
}

export function draw({ dims, shape, data }, coordinates, { plot, sliders, readout }) {
  const axes = dims.map((name, axis) => {
    const coordinate = coordinateOf(coordinates, name);
    return { name, extent: shape[axis], coordinate, label: shownLabels(coordinate, shape[axis]) };
  });
  const width = Math.max(320, plot.clientWidth);
  readout.textContent = "";
  sliders.replaceChildren();
  if (!axes.length || shape.includes(0)) {
    const content = axes.length ? "empty" : String(data ?? "missing");
    return plot.replaceChildren(Object.assign(document.createElement("p"), { className: "number", textContent: content }));
  }
  if (axes.length === 1) return plot.replaceChildren(series(data, axes[0], width, readout));
  // All the maps share one scale, so that they can be compared.
  const range = rangeOf(data.flat(axes.length - 1).map(numberOf));
  const redraw = () => {
    const chosen = [...sliders.querySelectorAll("input")].reduce((values, input) => values[input.valueAsNumber], data);
    plot.replaceChildren(map(chosen, axes.slice(-2), range, width, readout));
  };
  sliders.append(...axes.slice(0, -2).map((axis) => slider(axis, redraw)));
  redraw();
}

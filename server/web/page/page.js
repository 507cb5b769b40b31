// Browses the mounts, and turns a form into a query. The address's fragment is the page's whole
// state: a path as the API's URLs have it, and then a query's parameters. Names come from files, so
// they are only ever set as text.
import { coordinateOf, draw, shownLabels } from "./plot.js";

const $ = (id) => document.getElementById(id);
const GROUPINGS = {
  month: "group by month", season: "group by season", dayofyear: "group by day of year",
  hour: "group by hour", daily: "each day", monthly: "each month", seasonal: "each season",
  yearly: "each year",
};
const WEIGHTED_OPS = ["mean", "sum", "std", "var"];

let token = sessionStorage.getItem("token");
let requests = new AbortController();
let axes = [];  // Those of the array in the form.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// What is safe in a URL stays readable.
function queryText(pairs) {
  const encode = (text) => encodeURIComponent(text).replace(/%(3A|2C|3D)/g, decodeURIComponent);
  return [...pairs].map(([name, value]) => `${encode(name)}=${encode(value)}`).join("&");
}

const joined = (path, pairs) => [path, queryText(pairs)].filter(Boolean).join("?");
const link = (path, pairs, ...children) => element("a", { href: `#${joined(path, pairs)}` }, ...children);
const only = (parameters, ...names) => [...parameters].filter(([name]) => names.includes(name));

function place() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { path: path.replace(/\/$/, ""), parameters: new URLSearchParams(query) };
}

async function get(url) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const reply = await fetch(url, { headers, signal: requests.signal });
  if (reply.status === 401) $("login").hidden = false;
  if (reply.ok) return reply;
  const refusal = await reply.json().catch(() => null);
  throw new Error(reply.status === 401 && !token ? "This server needs a token. Enter one above."
    : refusal?.error.message ?? `The server answered ${reply.status}.`);
}

const getJson = async (verb, path, pairs) => (await get(`v1/${verb}/${joined(path, pairs)}`)).json();

function report(error) {
  if (error.name === "AbortError") return;
  Object.assign($("error"), { hidden: false, textContent: error.message });
  $("result").hidden ||= $("result").ariaBusy === "true";  // It answers an earlier query.
}

function showCrumbs(path) {
  const parts = path.split("/").filter(Boolean);
  const crumbs = parts.flatMap((part, at) =>
    [" / ", link(parts.slice(0, at + 1).join("/"), [], decodeURIComponent(part))]);
  $("crumbs").replaceChildren(link("", [], "Mounts"), ...crumbs);
}

// Gives whether the path is a dataset instead.
async function showFolder(path, after) {
  const folder = await getJson("browse", path, after ? [["after", after]] : []);
  if (folder.is_dataset) return true;
  const items = folder.entries.map(({ name, path: inside, is_folder }) => element("li", {},
    link(inside, [], inside === "~/" ? "~ (the data root)" : name + (is_folder ? "/" : ""))));
  if (!items.length) items.push(element("li", {}, element("small", {}, "There is nothing here.")));
  $("entries")[after ? "append" : "replaceChildren"](...items);
  Object.assign($("more"), { hidden: !folder.next, onclick: () => showFolder(path, folder.next).catch(report) });
  const files = folder.entries.filter(({ name }) => /\.(nc4?|h5|zarr)$/.test(name));
  const ending = files[0]?.name.match(/\.\w+$/)[0];
  $("join").hidden = files.filter(({ name }) => name.endsWith(ending)).length < 2;
  $("pattern").value = `*${ending}`;
  return false;
}

async function showDataset(path, parameters) {
  const joining = only(parameters, "concat");
  const { arrays } = await getJson("list", path, joining);
  const isCoordinate = ({ name, dims }) => dims?.length === 1 && dims[0] === name;
  arrays.sort((a, b) => isCoordinate(a) - isCoordinate(b));
  const chosen = arrays.find(({ name }) => name === (parameters.get("name") ?? ""));
  $("entries").replaceChildren(...arrays.map((array) => {
    const { name, refusal, dims, shape, dtype } = array;
    if (refusal) return element("li", {}, element("span", {}, name, element("small", {}, refusal)));
    const type = `${dtype} (${dims.map((dim, axis) => `${dim} ${shape[axis]}`).join(", ")})`;
    const item = link(path, name ? [["name", name], ...joining] : joining, name || "the array", element("small", {}, type));
    item.ariaCurrent = array === chosen ? "true" : null;
    return element("li", {}, item);
  }));
  return chosen;
}

const escaped = (label) => /^-?\d+-\d\d-\d\d[T ][\d:.]+$/.test(label) ? label : label.replace(/[\\:,~]/g, "\\$&");

// The two ends of a range, as the form writes them.
function endsOf(selection) {
  const end = String.raw`(-?\d+-\d\d-\d\d[T ]\d\d(?::\d\d(?![\d-]))*(?:\.\d+)?|(?:\\.|[^\\:])*)`;
  const [, from = "", to = ""] = selection.match(new RegExp(`^~?${end}(?::${end})?$`, "s")) ?? [];
  return [from, to].map((label) => label.replace(/\\(.)/gs, "$1"));
}

function axisRow(axis, parameters, isFresh) {
  const { key, extent, coordinate } = axis;
  const selection = parameters.getAll("sel").find((text) => text.startsWith(`${key}=`))?.slice(key.length + 1) ?? "";
  const labels = shownLabels(coordinate, extent);
  const hints = coordinate ? [labels(0), labels(extent - 1)] : [0, extent];
  [axis.from, axis.to] = endsOf(selection).map((value, end) =>
    element("input", { value, placeholder: hints[end], ariaLabel: `${axis.name} ${end ? "to" : "from"}` }));
  const choices = { keep: "keep", reduce: "reduce", point: "pick one", ...(coordinate?.attrs.calendar && GROUPINGS) };
  axis.action = element("select", { ariaLabel: axis.name },
    ...Object.entries(choices).map(([value, text]) => element("option", { value }, text)));
  const reduced = parameters.getAll("axis").flatMap((list) => list.split(","));
  const by = parameters.get("by") ?? "";
  // At first it offers a map of the last two axes, or one number.
  const reduces = isFresh ? axes.length < 3 || axes.indexOf(axis) < axes.length - 2 : reduced.includes(key);
  axis.action.value = by.startsWith(`${key}.`) ? by.slice(key.length + 1)
    : selection && !reduces && parameters.getAll("point").includes(key) ? "point" : reduces ? "reduce" : "keep";
  return element("tr", {}, element("th", {}, axis.name, element("small", {}, extent)),
    ...[axis.from, axis.to, axis.action].map((control) => element("td", {}, control)));
}

function showForm(array, stat, parameters) {
  axes = stat.dims.map((name, axis) => ({
    name, extent: stat.shape[axis], coordinate: coordinateOf(stat.coords, name),
    // A number serves where a query could not spell the name.
    key: /^dim_\d+$|^[-+\d]|[,=]/.test(name) ? String(axis) : name,
  }));
  const isFresh = !parameters.has("op");
  const about = [stat.attrs.long_name, stat.attrs.units].filter((text) => typeof text === "string").join(", ");
  $("title").replaceChildren(array.name || "The array", element("small", {}, about));
  $("axes").replaceChildren(...axes.map((axis) => axisRow(axis, parameters, isFresh)));
  const op = parameters.get("op") ?? "mean";
  if (![...$("op").options].some(({ value }) => value === op)) $("op").append(element("option", {}, op));
  $("op").value = op;
  $("skip-nan").checked = isFresh ? stat.dtype.includes("float") : parameters.has("skip_nan");
  updateForm();
  // It stays on unless the query could have had weights, and had none.
  $("weights").checked = isFresh || $("weighting").hidden || parameters.has("weights");
}

const reducesLatitude = () => axes.some(({ name, coordinate, action }) => action.value === "reduce" && coordinate &&
  (/^lat(itude)?$/i.test(name) || /^degrees?_?n(orth)?$/i.test(coordinate.attrs.units)));

function updateForm() {
  for (const { to, action } of axes) to.disabled = action.value === "point";
  $("weighting").hidden = !reducesLatitude() || !WEIGHTED_OPS.includes($("op").value);
}

function formParameters() {
  const pairs = [...only(place().parameters, "name", "concat"), ["op", $("op").value]];
  const reduced = axes.filter(({ action }) => !["keep", "point"].includes(action.value));
  if (reduced.length) pairs.push(["axis", reduced.map(({ key }) => key).join(",")]);
  for (const { key, coordinate, from, to, action } of axes) {
    if (action.value in GROUPINGS) pairs.push(["by", `${key}.${action.value}`]);
    const [start, stop] = [from.value.trim(), to.value.trim()].map(escaped);
    if (action.value === "point") {
      const hasNearest = coordinate && (coordinate.attrs.calendar || typeof coordinate.data[0] !== "string");
      pairs.push(["sel", `${key}=${hasNearest ? "~" : ""}${start || escaped(from.placeholder)}`], ["point", key]);
    } else if (start || stop) {
      pairs.push(["sel", `${key}=${start}:${stop}`]);
    }
  }
  if (!$("weighting").hidden && $("weights").checked) pairs.push(["weights", "coslat"]);
  if ($("skip-nan").checked) pairs.push(["skip_nan", "true"]);
  return pairs;
}

async function showResult(path, parameters) {
  // With no axis to reduce, the values are shown as they are.
  const reduces = parameters.has("axis") || !axes.length;
  const pairs = reduces ? [...parameters].filter(([name]) => name !== "point") : only(parameters, "name", "concat", "sel");
  const url = `v1/${reduces ? "reduce" : "read"}/${joined(path, pairs)}`;
  const started = performance.now();
  const reply = await get(url);
  const result = await reply.json();
  const [[statistic, variable]] = Object.entries(result.data_vars);
  const points = Object.entries(result.coords).filter(([, { dims }]) => !dims.length);
  $("caption").textContent = [`${statistic} of ${parameters.get("name") ?? "the array"}`,
    ...points.map(([name, { data }]) => `${name} = ${data}`)].join(", ") + (variable.attrs.units ? ` (${variable.attrs.units})` : "");
  $("url").textContent = new URL(url, location).href;
  $("cost").textContent = `${variable.dtype} (${variable.shape.join(" × ")}), in ${Math.round(performance.now() - started)} ms`;
  Object.assign($("result"), { hidden: false, ariaBusy: "false" });
  draw(variable, result.coords, { plot: $("plot"), sliders: $("sliders"), readout: $("readout") });
}

// A link could not carry the token.
async function download(format) {
  const url = $("url").textContent;
  const blob = await (await get(`${url}${url.includes("?") ? "&" : "?"}format=${format}`)).blob();
  const href = URL.createObjectURL(blob);
  element("a", { href, download: `tenfold.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function show() {
  requests.abort();  // The server then stops what it was doing for this page.
  requests = new AbortController();
  const { path, parameters } = place();
  for (const id of ["error", "join", "more"]) $(id).hidden = true;
  $("result").ariaBusy = "true";
  $("result").hidden ||= !parameters.has("op");
  showCrumbs(path);
  const isDataset = parameters.has("concat") || parameters.has("name") || await showFolder(path);
  const array = isDataset && await showDataset(path, parameters);
  if (array) showForm(array, await getJson("stat", path, only(parameters, "name", "concat")), parameters);
  $("query").hidden = !array;
  $("welcome").hidden = Boolean(array);
  if (array && parameters.has("op")) await showResult(path, parameters);
}

function go(path, pairs) {
  const before = location.hash;
  location.hash = joined(path, pairs);
  if (location.hash === before) show().catch(report);
}

function onSubmit(id, action) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

onSubmit("query", () => go(place().path, formParameters()));
onSubmit("join", () => go(`${place().path}/${encodeURIComponent($("pattern").value)}`, [["concat", $("concat").value]]));
onSubmit("login", () => {
  token = $("token").value.trim();
  sessionStorage.setItem("token", token);
  $("login").hidden = true;
  show().catch(report);
});
$("query").addEventListener("change", updateForm);
for (const button of document.querySelectorAll("[data-format]")) {
  button.addEventListener("click", () => download(button.dataset.format).catch(report));
}
addEventListener("hashchange", () => show().catch(report));
show().catch(report);

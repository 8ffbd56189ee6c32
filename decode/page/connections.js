// The overview's table of connections, which can be sorted and searched. Each connection has a
// small plot of its own throughput and events.

/**
 * A column has either one value for a connection, or one for each of its ends. It sorts by the greater.
 * @typedef {{title: string, hint: string, latency?: boolean, show: (value: number) => string,
 *   values: (own: Ladder) => (?number)[]}} Column
 */

const LISTED_CONNECTIONS = 100;

/** @param {(end: End) => ?number} value @returns {(own: Ladder) => (?number)[]} */
const perEnd = (value) => ({ connection }) => connection?.ends.map(value) ?? [];

/** @type {Column[]} */
const COLUMNS = [
  { title: "Packets", hint: "The packets that this end sent", show: grouped,
    values: (own) => own.connection?.ends.map((end) => end.packets) ?? [own.rows.length] },
  { title: "Bytes", hint: "The bytes of the operations that this end requested",
    show: (bytes) => withUnit(bytes, BYTE_UNITS), values: perEnd((end) => end.bytes) },
  { title: "Resent", hint: "The packets that this end resent", show: grouped, values: perEnd((end) => end.resent_packets) },
  { title: "Marks", hint: "This end's packets that a switch marked", show: grouped, values: perEnd((end) => end.marked_packets) },
  { title: "CNPs", hint: "The CNPs that this end received", show: grouped, values: perEnd((end) => end.cnps_received) },
  { title: "Stalled", hint: "The time in which this end could not send", show: duration,
    values: ({ stalls }) => [0, 1].map((from) =>
      stalls.reduce((sum, stall) => stall.from === from ? sum + stall.end_ns - stall.start_ns : sum, 0)) },
  ...["p50", "p90", "p99", "p99_9", "max"].map((key) => ({
    title: key.replace("_", "."), hint: "The latency of this end's operations, at the capture point",
    latency: true, show: duration, values: perEnd((end) => end.latency_ns?.[key]) })),
  { title: "Problems", hint: "The problems that concern the connection", show: grouped,
    values: ({ connection }) => [connection?.problems ?? null] },
];

/** @type {Column[]} The columns in which some connection has a value. */
let columns = [];
/** @type {Ladder[]} The connections that match the search. */
let listed = [];
let listedAtMost = LISTED_CONNECTIONS;
let order = { title: "#", descending: false };

/**
 * Finds the connections that have every word of the search. A word that is a whole address, QP or
 * number of some connection matches only in whole, so that 10.0.0.1 does not find 10.0.0.12.
 * @returns {void}
 */
function searchConnections() {
  const all = [...ladders.values()];
  /** @param {string} text @returns {string[]} "LID 4" or "VNI 100" is one word. */
  const wordsOf = (text) => text.toLowerCase().match(/(\b(lid|vni|vlan) )?\S+/g) ?? [];
  const words = wordsOf(byId("search").value);
  const names = all.map((own) => wordsOf(longName(own)));
  const exact = words.map((word) => names.some((name) => name.includes(word)));
  listed = all.filter((_, nth) => words.every((word, i) =>
    names[nth].some((part) => exact[i] ? part === word : part.includes(word))));
}

/** @returns {Ladder[]} */
function sortedConnections() {
  const column = columns.find(({ title }) => title === order.title), sign = order.descending ? -1 : 1;
  if (order.title === "Ends") {
    const { compare } = new Intl.Collator("en", { numeric: true });
    /** @param {Ladder} own @returns {string} */
    const ends = (own) => longName(own).slice(shortName(own).length);
    return [...listed].sort((a, b) => sign * compare(ends(a), ends(b)));
  }
  /** @param {Ladder} own @returns {number} */
  const keyOf = (own) => column ? Math.max(-1, ...column.values(own).map((value) => value ?? -1))
    : own.connection?.number ?? Number.MAX_SAFE_INTEGER;
  return listed.map((own) => ({ own, key: keyOf(own) })).sort((a, b) => sign * (a.key - b.key)).map(({ own }) => own);
}

/** @param {string} title @param {string} hint @param {boolean} descending The order of a first click. @returns {HTMLElement} */
function heading(title, hint, descending) {
  const node = element("th", descending ? "number" : "", button("", () => {
    order = { title, descending: order.title === title ? !order.descending : descending };
    drawConnections();
  }, title));
  node.title = hint;
  node.dataset.column = title;
  return node;
}

/** @param {Ladder} own @returns {HTMLElement} */
function connectionRow(own) {
  const swatch = element("i", "swatch"), canvas = element("canvas", "plot");
  swatch.style.background = `var(--${colourOf(own)})`;
  const node = element("tr", "", element("td", "", swatch, button("", () => {}, shortName(own)),
      element("div", "", own.connection?.tenant ?? "")),
    element("td", "", own.connection?.ends.map((end) => endName(end, " ")).join("\n") ?? ""),
    ...columns.map(({ title, show, values }) => element("td", `number ${title === "Problems" ? "problems" : ""}`,
      values(own).map((value) => value ? show(value) : "\u00a0").join("\n"))),
    element("td", "strip", canvas));
  node.addEventListener("click", (event) => event.target === canvas || select(own.rows[0], true));
  followPointer(canvas, (ns) => connectionTarget(own, ns));
  return node;
}

/** Draws each connection's throughput on one scale, with its events above. @param {Ladder[]} some @returns {void} */
function drawStrips(some) {
  const rates = some.map((own) => ratesOf([own])), peak = rates.reduce((most, each) => Math.max(most, ...each), 0);
  const canvases = [...byId("connections").querySelectorAll("canvas")].map(clearCanvas);
  byId("strips").textContent = peak ? `Throughput, up to ${withUnit(peak, RATE_UNITS)}` : "Throughput";
  canvases.forEach(({ context, width, height }, nth) => {
    context.fillStyle = colour(colourOf(some[nth]));
    drawBins(context, rates[nth], (height - 9) / peak, width, height);
  });
  const strips = new Map(some.map((own, nth) => [own, canvases[nth]]));
  for (const id of ["other", "stall", "mark", "loss"]) {
    const fill = colour(id);
    for (const incident of lanes.find((lane) => lane.id === id)?.shown ?? [])
      for (const strip of incident.owners.flatMap((own) => strips.get(own) ?? [])) {
        strip.context.fillStyle = fill;
        drawIncidents(strip.context, [incident], strip.width, id === "mark" ? 4 : 0, id === "mark" ? 3 : 4);
      }
  }
}

/** @returns {void} */
function drawConnections() {
  const some = sortedConnections().slice(0, listedAtMost), more = listed.length - some.length;
  for (const node of byId("columns").children)
    node.ariaSort = node.dataset.column !== order.title ? null : order.descending ? "descending" : "ascending";
  byId("connections").replaceChildren(...some.map(connectionRow));
  byId("found").textContent = listed.length < ladders.size
    ? `${grouped(listed.length)} of ${grouped(ladders.size)} match. The chart shows only those.` : "";
  byId("more").hidden = !more;
  byId("more").textContent = `Show ${Math.min(more, LISTED_CONNECTIONS)} more of the remaining ${grouped(more)}`;
  drawStrips(some);
}

/** @returns {void} */
function startConnections() {
  const all = [...ladders.values()];
  columns = COLUMNS.filter(({ values }) => all.some((own) => values(own).some(Boolean)));
  const latencies = columns.filter(({ latency }) => latency).length;
  byId("table").hidden = !all.length;
  byId("groups").hidden = !latencies;
  byId("groups").cells[0].colSpan = 2 + columns.findIndex(({ latency }) => latency);
  byId("groups").cells[1].colSpan = latencies;
  byId("columns").prepend(heading("#", "The connection's number", false), heading("Ends", "Addresses and QPs", false),
    ...columns.map(({ title, hint }) => heading(title, hint, true)));
  byId("search").addEventListener("input", () => {
    listedAtMost = LISTED_CONNECTIONS;
    drawOverview();
  });
  byId("more").addEventListener("click", () => {
    listedAtMost += LISTED_CONNECTIONS;
    drawConnections();
  });
}

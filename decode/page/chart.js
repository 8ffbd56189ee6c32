// The overview's chart, which stacks the throughput of the connections over time.

/**
 * A Band is one colour of the chart: a connection, or all those that have no colour of their own.
 * Its `tops` are its rates plus those of the bands below it.
 * @typedef {{members: Ladder[], colour: string, rates: Float64Array, tops: Float64Array}} Band
 */

/** page.css defines this many colours for connections. */
const COLOURED_CONNECTIONS = 8;

/** @type {Band[]} From the bottom up. */
let bands = [];
/** The rate at the chart's top, in bits a second. */
let topRate = 1;

/** @param {Ladder} own @returns {string} The name of its colour. */
const colourOf = (own) => bands.find(({ members }) => members[0] === own)?.colour ?? "rest";

/** @param {CanvasRenderingContext2D} context @param {number} width @param {number} height @returns {void} */
function drawGrid(context, width, height) {
  context.fillStyle = colour("grid");
  for (const [ns] of axisTicks()) context.fillRect(Math.round(fractionOf(ns) * width), 0, 1, height);
}

/**
 * Draws a bar for each bin. A value above 0 is at least one pixel high.
 * @param {CanvasRenderingContext2D} context @param {Float64Array} values
 * @param {number} scale Pixels for a value of 1. @param {number} width @param {number} height @returns {void}
 */
function drawBins(context, values, scale, width, height) {
  values.forEach((value, bin) => {
    const left = Math.floor(bin * width / axis.bins), right = Math.floor((bin + 1) * width / axis.bins);
    if (value) context.fillRect(left, height, Math.max(1, right - left), -Math.max(1, value * scale));
  });
}

/** Gives the connections with the most bytes a band each, and the rest one together. @param {Ladder[]} shown @returns {void} */
function stackBands(shown) {
  const ranked = [...shown].sort((a, b) => b.bytes - a.bytes), rest = ranked.splice(COLOURED_CONNECTIONS);
  ranked.sort((a, b) => a.rows[0].packet.packet - b.rows[0].packet.packet);
  let tops = new Float64Array(axis.bins);
  bands = [...ranked.map((own) => [own]), ...rest.length ? [rest] : []].map((members, nth) => {
    const rates = ratesOf(members);
    tops = tops.map((below, bin) => below + rates[bin]);
    return { members, colour: members === rest ? "rest" : `series-${nth}`, rates, tops };
  });
}

/** @param {Band} band @returns {HTMLElement} */
function legendEntry({ members, colour: name }) {
  const swatch = element("i", "swatch"), { connection } = members[0];
  swatch.style.background = `var(--${name})`;
  return element("span", "", swatch, name === "rest" ? count(members.length, "other connection")
    : connection ? `#${connection.number} ${connection.ends.map((end) => end.address).join(" ↔ ")} ${connection.tenant ?? ""}`.trim()
    : "No connection");
}

/** @param {string} text @param {"left" | "bottom"} side @param {number} fraction @returns {HTMLElement} */
function tickLabel(text, side, fraction) {
  const node = element("span", "", text);
  node.style[side] = `${100 * fraction}%`;
  return node;
}

/** @param {Ladder[]} shown @returns {void} */
function drawChart(shown) {
  stackBands(shown);
  const { context, width, height } = clearCanvas(byId("throughput"));
  const peak = Math.max(0, ...bands.at(-1)?.tops ?? []), step = roundStep(peak / 5);
  const steps = Math.floor(peak / step) + 1;
  const levels = peak ? Array.from({ length: steps + 1 }, (_, nth) => nth * step) : [0];
  topRate = steps * step;
  drawGrid(context, width, height);
  for (const level of levels) context.fillRect(0, Math.round(height * (1 - level / topRate)), width, 1);
  for (const band of [...bands].reverse()) {
    context.fillStyle = colour(band.colour);
    drawBins(context, band.tops.map((top, bin) => band.rates[bin] && top), height / topRate, width, height);
  }
  byId("rates").replaceChildren(...levels.map((level) =>
    tickLabel(level ? withUnit(level, RATE_UNITS) : "0", "bottom", level / topRate)));
  byId("times").replaceChildren(...axisTicks().map(([ns, text]) => tickLabel(text, "left", fractionOf(ns))));
  byId("legend").replaceChildren(...bands.map(legendEntry));
  byId("measure").textContent = !peak ? "No payload in this time."
    : `Payload in both directions, stacked, as the mean over each ${duration(axis.bin_ns)}`;
}

/** @param {Ladder} own @param {number} ns @returns {Target} */
function connectionTarget(own, ns) {
  const rate = ratesOf([own])[binOf(ns)];
  return { text: `${longName(own)}: ${withUnit(rate, RATE_UNITS)}`,
    go: () => select(rate ? nearestRow(own, ns) : lineAt(own, ns), true) };
}

/**
 * Finds the connection that is drawn at a point of the chart. Above the bands that is the top one,
 * and where nothing is drawn it is one that is stalled, or else the one with the nearest packet.
 * @param {number} ns @param {number} height @returns {Target}
 */
function chartTarget(ns, height) {
  const bin = binOf(ns), all = bands.flatMap(({ members }) => members);
  /** @type {Ladder | undefined} */
  let found;
  let total = 0;
  for (const own of all) {
    const rate = ratesOf([own])[bin];
    if (rate && (!found || total < height * topRate)) found = own;
    total += rate;
  }
  found ??= all.find(({ stalls }) => stalls.some((stall) => stall.start_ns <= ns && ns <= stall.end_ns));
  found ??= nearestLadder(all, ns);
  if (!found) return { text: "No connection" };
  const target = connectionTarget(found, ns);
  return all.length > 1 ? { ...target, text: `${target.text}\nTogether: ${withUnit(total, RATE_UNITS)}` } : target;
}

/** @param {Ladder[]} some @param {number} ns @returns {Ladder | undefined} */
function nearestLadder(some, ns) {
  let best, least = Infinity;
  for (const own of some)
    for (const { packet } of own.rows)
      if (Math.abs(packet.time_ns - ns) < least) [best, least] = [own, Math.abs(packet.time_ns - ns)];
  return best;
}

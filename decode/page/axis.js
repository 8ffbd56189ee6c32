// The time axis that all plots of the overview share, and the pointer's actions on it: pointing
// explains, a click leads into the ladder, and a drag zooms.

/**
 * The axis is cut into equal bins, over which throughput is averaged.
 * @typedef {{start_ns: number, end_ns: number, bin_ns: number, bins: number}} Axis
 * What a plot has at one point, and where a click there leads.
 * @typedef {{text: string, go?: () => void}} Target
 */

const MOST_BINS = 400, FEWEST_BINS = 100;
/** With fewer packets of a connection in a bin, the throughput would show mostly rounding. */
const BIN_PACKETS = 8;
const DRAG_PIXELS = 5;
const SHORTEST_ZOOM_NS = 1000;

/** @type {Axis} */
let axis;
/** @type {?[start_ns: number, end_ns: number]} The range that the user chose. */
let zoom = null;

/** Returns the range of the packets and the pauses. @returns {[start_ns: number, end_ns: number]} */
function wholeRange() {
  let start = Infinity, end = -Infinity;
  for (const { time_ns } of report.packets) [start, end] = [Math.min(start, time_ns), Math.max(end, time_ns)];
  for (const span of [...report.pauses, ...report.stalls])
    [start, end] = [Math.min(start, span.start_ns), Math.max(end, span.end_ns)];
  return start <= end ? [start, end] : [0, 0];
}

/** Fits the axis to the zoom, and its bins to the busiest of these ladders. @param {Ladder[]} shown @returns {void} */
function fitAxis(shown) {
  const [start, end] = zoom ?? wholeRange();
  const busiest = shown.reduce((most, own) => own.rows.length > most.length ? own.rows : most, /** @type {Row[]} */ ([]));
  const span_ns = Math.max(end - start, SHORTEST_ZOOM_NS);
  const bin_ns = roundStep(Math.max(span_ns / MOST_BINS,
    Math.min(span_ns / FEWEST_BINS, BIN_PACKETS * medianSpacingNs(busiest))));
  const start_ns = Math.floor(start / bin_ns) * bin_ns, bins = Math.floor((end - start_ns) / bin_ns) + 1;
  axis = { start_ns, end_ns: start_ns + bins * bin_ns, bin_ns, bins };
}

/** @param {number} ns @returns {number} From 0 at the axis's start to 1 at its end. */
const fractionOf = (ns) => (ns - axis.start_ns) / (axis.end_ns - axis.start_ns);

/** @param {number} ns @returns {number} */
const binOf = (ns) => Math.floor((ns - axis.start_ns) / axis.bin_ns);

/**
 * Returns the payload of these ladders in each bin, in bits a second. A packet that its sender's
 * next one follows within a bin's length is spread over the time until then. Otherwise a steady
 * flow would seem to vary by one packet from bin to bin.
 * @param {Ladder[]} some @returns {Float64Array}
 */
function ratesOf(some) {
  const rates = new Float64Array(axis.bins);
  for (const own of some) {
    const next_ns = [Infinity, Infinity];
    for (let i = own.rows.length - 1; i >= 0; i--) {
      const rate = dataBytes(own.rows[i]) * 8e9 / axis.bin_ns, { time_ns, from } = own.rows[i].packet;
      if (!rate) continue;
      const bin = binOf(time_ns), until_ns = next_ns[from ?? 0];
      const beyond_ns = until_ns - axis.start_ns - (bin + 1) * axis.bin_ns;
      const later = beyond_ns > 0 && until_ns - time_ns <= axis.bin_ns ? beyond_ns / (until_ns - time_ns) : 0;
      if (bin >= 0 && bin < axis.bins) rates[bin] += rate * (1 - later);
      if (bin >= -1 && bin + 1 < axis.bins) rates[bin + 1] += rate * later;
      next_ns[from ?? 0] = time_ns;
    }
  }
  return rates;
}

/** @returns {[ns: number, label: string][]} */
function axisTicks() {
  const step = roundStep((axis.end_ns - axis.start_ns) / 9);
  const [size, unit] = unitFor(Math.max(-axis.start_ns, axis.end_ns), TIME_UNITS);
  const digits = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9)), first = Math.ceil(axis.start_ns / step);
  return Array.from({ length: Math.floor(axis.end_ns / step) - first + 1 },
    (_, nth) => [(first + nth) * step, `${((first + nth) * step / size).toFixed(digits)} ${unit}`]);
}

/** @param {?[number, number]} range @returns {void} */
function setZoom(range) {
  zoom = range;
  drawOverview();
}

/** @param {MouseEvent} event @param {string} text @returns {void} */
function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = false;
  tip.textContent = text;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}

/**
 * Makes a plot follow the pointer.
 * @param {HTMLElement} plot
 * @param {(ns: number, height: number, pixel_ns: number) => Target} targetAt
 *   Its `height` runs from 0 at the plot's bottom to 1 at its top.
 * @returns {void}
 */
function followPointer(plot, targetAt) {
  /** @type {?PointerEvent} */
  let pressed = null;
  /** @param {PointerEvent} event @returns {[ns: number, height: number, pixel_ns: number]} */
  const pointOf = (event) => {
    const box = plot.getBoundingClientRect(), pixel_ns = (axis.end_ns - axis.start_ns) / box.width;
    const x = Math.max(0, Math.min(box.width - 0.01, event.clientX - box.left));
    return [axis.start_ns + x * pixel_ns, (box.bottom - event.clientY) / box.height, pixel_ns];
  };
  /** @param {PointerEvent} event @returns {?[number, number]} */
  const dragged = (event) => {
    if (!pressed || Math.abs(event.clientX - pressed.clientX) < DRAG_PIXELS) return null;
    const times = [pointOf(pressed)[0], pointOf(event)[0]], start = Math.min(...times);
    return [start, Math.max(...times, start + SHORTEST_ZOOM_NS)];
  };
  /** @returns {void} */
  const release = () => { pressed = null; byId("tip").hidden = byId("cursor").hidden = true; };
  plot.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    pressed = event;
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    const point = pointOf(event), range = dragged(event), [start, end] = range ?? [point[0], point[0]];
    showTip(event, range ? `Zoom to ${duration(end - start)}` : `${seconds(start)} s\n${targetAt(...point).text}`);
    byId("cursor").hidden = false;
    byId("cursor").style.left = `${100 * fractionOf(start)}%`;
    byId("cursor").style.right = `${100 - 100 * fractionOf(end)}%`;
  });
  plot.addEventListener("pointerup", (event) => {
    const range = dragged(event), clicked = pressed;
    release();
    if (range) setZoom(range);
    else if (clicked) targetAt(...pointOf(event)).go?.();
  });
  plot.addEventListener("pointerleave", release);
}

// The lanes under the throughput chart, which show events on its time axis: one lane for each of
// pauses, stalls, marks, CNPs, losses and other problems.

/**
 * An Incident is one event of a lane. It has no owners if it concerns no connection.
 * @typedef {{start_ns: number, end_ns: number, owners: Ladder[], text: string, label?: string,
 *   go: (ns: number, owner?: Ladder) => void}} Incident
 * A lane that `counts` draws how many incidents each bin has. The others draw each incident.
 * @typedef {{id: string, title: string, counts: boolean, all: Incident[], shown: Incident[]}} Lane
 */

const LOSS_KINDS = new Set(["loss", "response_loss", "timeout", "ack_loss", "no_answer"]);
const SNAP_PIXELS = 6;

/** @type {Lane[]} */
let lanes = [];

/** @param {Span} span @param {Ladder[]} owners @param {string} text @returns {Incident} */
function spanIncident({ start_ns, end_ns }, owners, text) {
  return { start_ns, end_ns, owners, text, go(ns, owner) {
    const inside = Math.max(start_ns + 1, Math.min(end_ns - 1, ns));
    if (owner) select(lineAt(owner, inside), true);
    else setZoom([1.5 * start_ns - 0.5 * end_ns, 1.5 * end_ns - 0.5 * start_ns]);
  } };
}

/** @param {(packet: Item) => boolean} test @param {string} what @returns {Incident[]} */
function packetIncidents(test, what) {
  return report.packets.filter(test).map((packet) => ({
    start_ns: packet.time_ns, end_ns: packet.time_ns, owners: laddersOf([packet.connection]),
    text: `${packet.connection === null ? "" : `#${packet.connection}, `}frame ${packet.frame}: ${what}`,
    go: () => select(rows.get(packet.packet), true) }));
}

/** @param {(problem: Item) => boolean} test @returns {Incident[]} */
function problemIncidents(test) {
  return report.problems.filter(test).map((problem) => ({
    start_ns: problem.time_ns, end_ns: problem.end_ns, owners: laddersOfProblem(problem),
    text: `${problem.title}: ${problem.text}`, label: problem.title, go: () => showProblem(problem) }));
}

/** Finds the lane's incident that is nearest to a time. @param {Lane} lane @param {number} ns @param {number} reach_ns @returns {Target} */
function laneTarget(lane, ns, reach_ns) {
  /** @type {Incident | undefined} */
  let best;
  for (const incident of lane.shown) {
    const distance = Math.max(incident.start_ns - ns, ns - incident.end_ns, 0);
    if (distance <= reach_ns) [best, reach_ns] = [incident, distance];
  }
  const found = best;
  if (!found) return { text: `${lane.title}: none here` };
  const inBin = lane.shown.filter((each) => binOf(each.start_ns) === binOf(found.start_ns)).length;
  return { text: (lane.counts ? `${grouped(inBin)} in ${duration(axis.bin_ns)}\n` : "") + found.text,
    go: () => found.go(ns, found.owners.find((own) => listed.includes(own))) };
}

/** @returns {void} */
function startLanes() {
  const infiniband = report.capture.network === "InfiniBand";
  /** @type {[id: string, title: string, counts: boolean, all: Incident[]][]} */
  const kinds = [
    ["pause", "Pauses", false, report.pauses.map((pause) => ({
      ...spanIncident(pause, laddersOf(pause.connections), pause.text),
      label: pause.priority === null ? "whole link" : `priority ${pause.priority}` }))],
    ["stall", "Stalls", false, report.stalls.map((stall) => ({
      ...spanIncident(stall, laddersOf([stall.connection]), `#${stall.connection} ${stall.text}`),
      label: stall.text }))],
    ["mark", infiniband ? "FECN marks" : "ECN marks", true, packetIncidents(isMarked, "marked by a congested switch")],
    ["cnp", infiniband ? "BECNs" : "CNPs", true,
      packetIncidents((packet) => isCnp(packet) || packet.becn, "congestion notification")],
    ["loss", "Losses, timeouts", false, problemIncidents((problem) => LOSS_KINDS.has(problem.kind))],
    ["other", "Other problems", false, problemIncidents((problem) => !LOSS_KINDS.has(problem.kind) && problem.kind !== "pause")],
  ];
  lanes = kinds.map(([id, title, counts, all]) => ({ id, title, counts, all, shown: [] }));
  for (const lane of lanes) {
    const canvas = element("canvas", "plot"), swatch = element("i", "swatch");
    swatch.style.background = `var(--${lane.id})`;
    const node = element("div", "lane", element("span", "", swatch, lane.title, element("b", "")), canvas);
    node.id = `lane-${lane.id}`;
    byId("lanes").append(node);
    followPointer(canvas, (ns, _, pixel_ns) =>
      laneTarget(lane, ns, Math.max(SNAP_PIXELS * pixel_ns, lane.counts ? axis.bin_ns : 0)));
  }
}

/**
 * Draws incidents as bars that are at least two pixels wide.
 * @param {CanvasRenderingContext2D} context @param {Incident[]} incidents
 * @param {number} width @param {number} top @param {number} height @returns {void}
 */
function drawIncidents(context, incidents, width, top, height) {
  for (const { start_ns, end_ns } of incidents) {
    const left = Math.min(Math.round(Math.max(0, fractionOf(start_ns)) * width), width - 2);
    context.fillRect(left, top, Math.max(2, Math.round(Math.min(1, fractionOf(end_ns)) * width) - left), height);
  }
}

/**
 * Writes its label into each bar that has room for it.
 * @param {CanvasRenderingContext2D} context @param {Lane} lane @param {number} width @param {number} height
 * @returns {void}
 */
function labelIncidents(context, lane, width, height) {
  let taken = 0;
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";
  context.fillStyle = lane.id === "other" ? "black" : colour("background");
  for (const { start_ns, end_ns, label } of lane.shown) {
    const left = Math.max(0, fractionOf(start_ns)) * width + 4, right = Math.min(1, fractionOf(end_ns)) * width - 4;
    if (!label || left < taken || right < left || left + context.measureText(label).width > right) continue;
    context.fillText(label, left, height / 2);
    taken = right;
  }
}

/** Draws the incidents that are on the axis and concern these ladders, or none. @param {Ladder[]} shown @returns {void} */
function drawLanes(shown) {
  const wanted = new Set(shown);
  for (const lane of lanes) {
    const node = byId(`lane-${lane.id}`), { context, width, height } = clearCanvas(node.querySelector("canvas"));
    lane.shown = lane.all.filter(({ start_ns, end_ns, owners }) => end_ns >= axis.start_ns &&
      start_ns < axis.end_ns && (!owners.length || owners.some((own) => wanted.has(own))));
    node.querySelector("b").textContent = grouped(lane.shown.length);
    node.classList.toggle("empty", !lane.shown.length);
    drawGrid(context, width, height);
    context.fillStyle = colour(lane.id);
    if (!lane.counts) {
      drawIncidents(context, lane.shown, width, 3, height - 6);
      labelIncidents(context, lane, width, height);
      continue;
    }
    const counts = new Float64Array(axis.bins);
    for (const incident of lane.shown) counts[binOf(incident.start_ns)]++;
    drawBins(context, counts, (height - 3) / Math.max(...counts), width, height);
  }
}

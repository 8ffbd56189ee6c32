// Loads the JSON of softnic decode, and sorts its packets and events by connection.

/**
 * These types name the JSON members that the page uses. docs/decode.md lists all of them.
 * @typedef {{packet: number, frame: number, time_ns: number, connection: ?number, from: ?number,
 *   text: string} & Record<string, any>} Item
 * @typedef {{start_ns: number, end_ns: number, text: string} & Record<string, any>} Span
 * @typedef {{address: string, qpn: ?number, packets: number} & Record<string, any>} End
 * @typedef {{number: number, transport: ?string, ends: End[], problems: number} &
 *   Record<string, any>} Connection
 * @typedef {{capture: Record<string, any>, connections: Connection[], problems: Item[],
 *   pauses: Span[], stalls: Span[], cm: Item[], operations: Item[], packets: Item[]}} Report
 *
 * A Row is one packet, and a Ladder holds the rows of one connection.
 * @typedef {{packet: Item, index: number, problems: Item[], operation?: Item, cm?: Item,
 *   fold?: Fold}} Row
 * @typedef {{connection: ?Connection, rows: Row[], stalls: Span[], bytes: number,
 *   folded?: Line[]}} Ladder
 */

/** @type {Report} */
let report;
/** @type {Map<?number, Ladder>} Keyed by connection number, or by null for no connection. */
const ladders = new Map();
/** @type {Map<number, Row>} Keyed by packet number. */
const rows = new Map();

/** @param {Item} packet @returns {boolean} */
const isResponse = (packet) => /ACK$|RESPONSE/.test(packet.name ?? "");

/** @param {Item} packet @returns {boolean} */
const isCnp = (packet) => packet.name === "CNP";

/** @param {Item} packet @returns {boolean} */
const isMarked = (packet) => packet.ecn === 3 || packet.fecn === true;

/** Returns the bytes that count as throughput. @param {Row} row @returns {number} */
const dataBytes = ({ packet, cm }) => cm || isCnp(packet) ? 0 : packet.payload_bytes ?? 0;

/** @param {Item[]} problems @returns {"error" | "warning" | ""} */
function severity(problems) {
  return problems.some((problem) => problem.severity === "error") ? "error"
    : problems.length ? "warning" : "";
}

/** Returns the ladders of the connections with these numbers. @param {(?number)[]} numbers @returns {Ladder[]} */
const laddersOf = (numbers) => numbers.flatMap((number) => ladders.get(number) ?? []);

/** @param {Item} problem @returns {Ladder[]} */
const laddersOfProblem = (problem) =>
  laddersOf(problem.packet === null || problem.connections.length ? problem.connections : [problem.connection]);

/**
 * Returns how many leading elements pass a test, which holds for a first part of the list only.
 * @template T @param {T[]} list @param {(each: T) => boolean} test @returns {number}
 */
function countLeading(list, test) {
  let low = 0, high = list.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(list[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Row[]} own @returns {number} The median time between neighbouring packets. */
function medianSpacingNs(own) {
  const spacings = Float64Array.from(own.slice(1), (row, i) => row.packet.time_ns - own[i].packet.time_ns);
  return spacings.sort()[(spacings.length - 1) >> 1] ?? 0;
}

/** @returns {Promise<Report>} */
function loadReport() {
  const text = atob(byId("data").textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * Gives each problem a `rank` among the packet numbers, and sorts the problems by it. A problem
 * without a packet gets a fraction, which puts it after the last packet before it.
 * @returns {void}
 */
function rankProblems() {
  report.problems.forEach((problem, nth) => {
    const before = countLeading(report.packets, (packet) => packet.time_ns <= problem.time_ns);
    problem.rank = problem.packet ??
      (report.packets[before - 1]?.packet ?? 0) + (nth + 1) / (report.problems.length + 1);
  });
  report.problems.sort((a, b) => a.rank - b.rank);
}

/** Fills in `ladders` and `rows` from the report. @returns {void} */
function indexReport() {
  const connections = new Map(report.connections.map((each) => [each.number, each]));
  for (const packet of report.packets) {
    /** @type {Ladder} */
    const own = ladders.get(packet.connection) ??
      { connection: connections.get(Number(packet.connection)) ?? null, rows: [], stalls: [], bytes: 0 };
    const row = { packet, index: own.rows.length, problems: [] };
    ladders.set(packet.connection, own);
    own.rows.push(row);
    rows.set(packet.packet, row);
  }
  rankProblems();
  for (const problem of report.problems) rows.get(problem.packet)?.problems.push(problem);
  for (const operation of report.operations) Object.assign(rows.get(operation.packet) ?? {}, { operation });
  for (const cm of report.cm) Object.assign(rows.get(cm.packet) ?? {}, { cm });
  for (const stall of report.stalls) ladders.get(stall.connection)?.stalls.push(stall);
  for (const own of ladders.values()) own.bytes = own.rows.reduce((sum, row) => sum + dataBytes(row), 0);
}

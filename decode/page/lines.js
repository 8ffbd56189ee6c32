// Decides which lines a ladder has: packets, folded runs of MIDDLE packets, and long gaps.

/**
 * @typedef {{run: Row[], open: boolean}} Fold
 * @typedef {{after: Row, start_ns: number, end_ns: number, stalls: Span[]}} Gap
 * @typedef {Row | Fold | Gap} Line
 */

const FOLD_PACKETS = 3;
/** A silence is long from this many times the connection's median spacing, within the bounds below. */
const GAP_SPACINGS = 50;
const GAP_BOUNDS_NS = [100e3, 100e6];

/**
 * Finds the silences that are long, or that make up most of a stall.
 * @param {Ladder} ladder @returns {Map<Row, Gap>} Keyed by the row before the gap.
 */
function findGaps({ rows: own, stalls }) {
  const gaps = new Map(), [shortest, longest] = GAP_BOUNDS_NS;
  const longNs = Math.min(Math.max(GAP_SPACINGS * medianSpacingNs(own), shortest), longest);
  /** @param {Row} after @param {number} end_ns @returns {Gap} */
  const gapAfter = (after, end_ns) => gaps.get(after) ?? { after, start_ns: after.packet.time_ns, end_ns, stalls: [] };
  for (let i = 1; i < own.length; i++)
    if (own[i].packet.time_ns - own[i - 1].packet.time_ns >= longNs)
      gaps.set(own[i - 1], gapAfter(own[i - 1], own[i].packet.time_ns));
  for (const stall of stalls) {
    const halfNs = (stall.end_ns - stall.start_ns) / 2;
    const next = countLeading(own, (row) => row.packet.time_ns <= stall.start_ns + halfNs);
    if (!next) continue;
    const gap = gapAfter(own[next - 1], own[next]?.packet.time_ns ?? stall.end_ns);
    if (gap.end_ns - gap.start_ns < halfNs && !gaps.has(gap.after)) continue;
    gap.stalls.push(stall);
    gaps.set(gap.after, gap);
  }
  return gaps;
}

/** Returns the pauses that stalled the gap's connection in it, or that cover half of it. @param {Gap} gap @returns {Span[]} */
function pausesIn(gap) {
  return report.pauses.filter((pause) => {
    const sharedNs = Math.min(pause.end_ns, gap.end_ns) - Math.max(pause.start_ns, gap.start_ns);
    return sharedNs > 0 && (2 * sharedNs >= gap.end_ns - gap.start_ns ||
      pause.connections.includes(gap.after.packet.connection));
  });
}

/**
 * Returns whether a row is a MIDDLE packet with nothing to tell.
 * @param {Row} row @param {Item | undefined} previous The last packet of the same stream of PSNs.
 * @returns {boolean}
 */
function canFold({ packet, problems, operation }, previous) {
  return /MIDDLE$/.test(packet.name ?? "") && !problems.length && !operation && !packet.resent &&
    !isMarked(packet) && !packet.becn && packet.icrc_ok !== false &&
    ((previous?.psn + 1) & 0xffffff) === packet.psn;
}

/** Returns a ladder's lines with every run folded. @param {Ladder} ladder @returns {Line[]} */
function foldLadder(ladder) {
  const gaps = findGaps(ladder);
  /** @type {Line[]} */
  const lines = [];
  /** @type {Item[]} The last request and the last READ response from each end. */
  const previous = [];
  /** @type {Row[]} */
  let run = [];
  /** @returns {void} */
  const endRun = () => {
    const fold = run.length >= FOLD_PACKETS ? { run, open: false } : undefined;
    for (const row of run) row.fold = fold;
    lines.push(...fold ? [fold] : run);
    run = [];
  };
  for (const row of ladder.rows) {
    const { packet } = row, gap = gaps.get(row);
    const stream = 2 * Number(packet.from) + Number(isResponse(packet));
    if (canFold(row, previous[stream]) && !gap && !gaps.has(ladder.rows[row.index - 1])) {
      run.push(row);
    } else {
      endRun();
      lines.push(row, ...gap ? [gap] : []);
    }
    if (!row.cm && !isCnp(packet) && !/ACK$/.test(packet.name ?? "")) previous[stream] = packet;
  }
  endRun();
  return lines;
}

/**
 * Returns the lines to draw. An open fold keeps its line, so that it can be closed again.
 * @param {Ladder} ladder @param {boolean} folding @returns {Line[]}
 */
function linesOf(ladder, folding) {
  ladder.folded ??= foldLadder(ladder);
  return ladder.folded.flatMap((line) =>
    !("run" in line) ? line : !folding ? line.run : line.open ? [line, ...line.run] : line);
}

/** Returns the packet at which a line begins. @param {Line} line @returns {Row} */
const firstRow = (line) => "run" in line ? line.run[0] : "after" in line ? line.after : line;

/** @param {Ladder} ladder @param {number} ns @returns {Row} */
function nearestRow(ladder, ns) {
  /** @param {Row} row @returns {number} */
  const distance = (row) => Math.abs(row.packet.time_ns - ns);
  return ladder.rows.reduce((best, row) => distance(row) < distance(best) ? row : best);
}

/** Returns the gap that holds a time, or else the nearest packet. @param {Ladder} ladder @param {number} ns @returns {Line} */
function lineAt(ladder, ns) {
  ladder.folded ??= foldLadder(ladder);
  return ladder.folded.find((line) => "after" in line && line.start_ns < ns && ns < line.end_ns) ??
    nearestRow(ladder, ns);
}

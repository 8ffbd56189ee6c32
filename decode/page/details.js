// Explains the selected line of the ladder: a packet and its fields, a fold, or a gap.

const OPERATION_SEARCH_ROWS = 20000;
const LISTED_PAUSES = 5;

/** @param {[Field, Item][]} fields @returns {HTMLElement} */
function fieldList(fields) {
  const list = element("dl", "");
  for (const [[key, name, meaning, show], item] of fields) {
    const value = item[key];
    const shown = typeof value === "boolean" ? (value ? "yes" : "no") : (show ?? String)(value);
    list.append(element("dt", "", name), element("dd", "", shown),
      element("dd", "meaning", typeof meaning === "string" ? meaning : meaning(value, item)));
  }
  return list;
}

/** Lists the fields that a row has, header by header. @param {Row} row @returns {[title: string, fields: [Field, Item][]][]} */
function headersOf({ packet, cm }) {
  /** @param {Field[]} fields @param {Item | undefined} item @returns {[Field, Item][]} */
  const present = (fields, item) =>
    fields.flatMap((field) => item && (item[field[0]] ?? null) !== null ? [[field, item]] : []);
  return [["The connection manager's message", present(CM_FIELDS, cm)],
    ...HEADERS.map(([title, fields]) => /** @type {any} */ ([title, present(fields, packet)]))];
}

/** Finds the operation that begins at the row's packet or covers its PSN. @param {Row} row @returns {Item | undefined} */
function operationOf(row) {
  const { packet } = row, own = ladders.get(packet.connection)?.rows ?? [];
  if (row.operation || row.cm || packet.src_qpn !== undefined || isCnp(packet)) return row.operation;
  const requester = isResponse(packet) ? 1 - Number(packet.from) : packet.from;
  for (let i = row.index; i >= Math.max(0, row.index - OPERATION_SEARCH_ROWS); i--) {
    const { operation } = own[i];
    if (operation?.from === requester &&
        ((packet.psn - operation.psn) & 0xffffff) < Math.max(operation.packets, 1))
      return operation;
  }
  return undefined;
}

/** @param {Row} row @returns {Node[]} */
function explainOperation(row) {
  const operation = operationOf(row);
  if (!operation) return [];
  const section = element("section", "", element("b", "", "Operation"), element("p", "", operation.text));
  for (const [name, packet] of [["its start", operation.packet], ["its answer", operation.answer_packet]])
    if (packet !== row.packet.packet && rows.has(packet))
      section.append(button("", () => select(rows.get(packet), true), `Go to ${name}`), " ");
  return [section];
}

/** @param {Item} problem @returns {HTMLElement} */
function explainProblem(problem) {
  return element("section", problem.severity, element("b", "", problem.title),
    element("p", "", problem.text), element("p", "", `Likely cause: ${problem.cause}`));
}

/** The fields that explain a problem or a mark come first, and are left out of their headers. @param {Row} row @returns {Node[]} */
function explainPacket(row) {
  const { packet, problems, cm } = row;
  const headers = headersOf(row), all = headers.flatMap(([, fields]) => fields);
  const keys = new Set([...problems.flatMap(keyFields),
    ...isMarked(packet) ? [packet.fecn ? "fecn" : "ecn"] : []]);
  const first = [...keys].flatMap((key) => all.filter(([field]) => field[0] === key));
  return [
    element("h3", "", `Frame ${packet.frame}: ${cm ? "CM " + cm.message : packet.name ?? "no BTH"}`),
    ...first.length ? [element("section", "key", fieldList(first))] : [],
    ...problems.map(explainProblem),
    ...explainOperation(row),
    ...cm ? [element("section", "", element("p", "", cm.text))] : [],
    ...headers.flatMap(([title, fields]) => {
      const rest = fields.filter((field) => !first.includes(field));
      return rest.length ? [element("h2", "", title), fieldList(rest)] : [];
    })];
}

/** @param {Fold} fold @returns {Node[]} */
function explainFold(fold) {
  const { run } = fold;
  return [element("h3", "", `${count(run.length, "MIDDLE packet")} from frame ${run[0].packet.frame}`),
    element("section", "", element("p", "", "They are in order, and none has a problem, is marked or was resent."),
      button("", () => toggleFold(fold), fold.open ? "Fold them" : "Unfold them")),
    ...explainOperation(run[0])];
}

/** @param {Gap} gap @returns {Node[]} */
function explainGap(gap) {
  const { packet } = gap.after;
  const problems = report.problems.filter((problem) => problem.packet === null &&
    problem.time_ns < gap.end_ns && problem.end_ns > gap.start_ns && problem.connections.includes(packet.connection));
  return [element("h3", "", `No packet for ${duration(gap.end_ns - gap.start_ns)}`),
    ...problems.slice(0, LISTED_PAUSES).map(explainProblem),
    element("section", "", element("p", "",
      `The connection is silent from ${seconds(gap.start_ns)} s, after frame ${packet.frame}, to ${seconds(gap.end_ns)} s.`),
      ...gapStory(gap, LISTED_PAUSES).map((text) => element("p", "", text)))];
}

/** Says who stalled in a gap, and names at most `most` of its pauses. @param {Gap} gap @param {number} most @returns {string[]} */
function gapStory(gap, most) {
  const ends = ladders.get(gap.after.packet.connection)?.connection?.ends, pauses = pausesIn(gap);
  return [...gap.stalls.slice(0, 2).map((stall) => `${ends?.[stall.from].address} ${stall.text}.`),
    ...pauses.slice(0, most).map((pause) => `Meanwhile, ${pause.text}.`),
    ...pauses.length > most ? [`It has ${count(pauses.length - most, "more pause")}.`] : []];
}

/** @param {Line} line @returns {void} */
function showDetails(line) {
  byId("details").replaceChildren(
    ..."run" in line ? explainFold(line) : "after" in line ? explainGap(line) : explainPacket(line));
}

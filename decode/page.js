// Draws the JSON of softnic decode as a ladder diagram. Only the visible rows exist as elements, so
// a long capture stays fast. Text is inserted only as text nodes, so a capture cannot add markup.
"use strict";

/**
 * These types name the JSON members that the page uses. docs/decode.md lists all of them.
 * @typedef {{packet: number, frame: number, time_ns: number, connection: ?number, from: ?number,
 *   text: string} & Record<string, any>} Item
 * @typedef {{address: string, qpn: ?number, port: ?number, packets: number}} End
 * @typedef {{number: number, transport: ?string, ends: End[], problems: number,
 *   mtu_bytes: ?number, cm_state: ?string, paired_by: ?string}} Connection
 * @typedef {{capture: Record<string, any>, connections: Connection[], problems: Item[],
 *   cm: Item[], operations: Item[], packets: Item[]}} Report
 * @typedef {{packet: Item, index: number, problems: Item[], operation?: Item, cm?: Item}} Row
 * @typedef {{connection: ?Connection, rows: Row[]}} Ladder
 * @typedef {[key: string, name: string, meaning: string | ((value: any) => string),
 *   show?: (value: any) => string]} Field
 */

const ROW_PIXELS = 26;
const LISTED_CONNECTIONS = 200;
const OPERATION_SEARCH_ROWS = 20000;

/** @type {Report} */
let report;
/** @type {Map<?number, Ladder>} Keyed by connection number, or by null for no connection. */
const ladders = new Map();
/** @type {Map<number, Row>} Keyed by packet number. */
const rows = new Map();
/** @type {Ladder} */
let ladder;
/** @type {Row} */
let selected;

// ---- Text ----

/** @param {number} value */
const hex = (value) => "0x" + value.toString(16);

/** @param {number} value @param {string} noun */
const count = (value, noun) => `${value.toLocaleString("en")} ${noun}${value === 1 ? "" : "s"}`;

/** @param {End} end @param {string} between */
function endName(end, between) {
  return end.address + (end.qpn === null ? "" : `${between}QP ${hex(end.qpn)}`);
}

/** @param {number} syndrome */
function explainSyndrome(syndrome) {
  const value = syndrome & 31;
  if (selected.packet.chunk_seq)
    return syndrome ? "EFA's code for why the chunk was refused." : "The whole chunk has arrived.";
  if (syndrome < 32)
    return "ACK: this PSN and all before it have arrived. " +
      (value === 31 ? "It gives no credit count." : `Its credit code is ${value}.`);
  if (syndrome < 64)
    return `RNR NAK: no receive is posted. Send this PSN again after the wait of code ${value}.`;
  return ["Sequence NAK: a later PSN came first. Go back to this one.",
    "NAK: the request is invalid.", "NAK: the R_Key does not allow this access.",
    "NAK: the responder failed by itself."][syndrome - 96] ?? "A reserved value.";
}

/** @param {number} opcode */
function explainOpcode(opcode) {
  const name = selected.packet.name;
  if (name === "CNP") return "Congestion notification: the QP is to slow down.";
  if (name.includes("FIRST")) return "The transport, the operation, and that a message begins.";
  if (name.includes("MIDDLE")) return "The transport, the operation, and that more follows.";
  if (name.includes("LAST")) return "The transport, the operation, and that the message ends.";
  return opcode >= 0xc0 ? "A manufacturer's opcode." : "The transport and the operation.";
}

/** @type {[title: string, fields: Field[]][]} */
const HEADERS = [
  ["BTH, the base transport header", [
    ["opcode", "Opcode", explainOpcode, hex],
    ["dest_qpn", "Destination QP", "The receiver's QP. QP 1 is the connection manager.", hex],
    ["psn", "PSN", "Packet sequence number. A response repeats that of its request.", hex],
    ["ack_request", "AckReq", "The sender asks for an ACK of this packet."],
    ["solicited", "Solicited", "Wakes a receiver that waits for solicited events only."],
    ["pad_bytes", "Pad", "Bytes that round the payload up to a multiple of 4."],
    ["pkey", "P_Key", "The partition. RoCE nearly always uses 0xffff.", hex],
    ["migrated", "MigReq", "The state of automatic path migration."],
    ["fecn", "FECN", "InfiniBand's congestion mark. RoCEv2 uses IP's ECN instead."],
    ["becn", "BECN", "Congestion in the other direction. A CNP sets it."],
  ]],
  ["DETH, the datagram header", [
    ["qkey", "Q_Key", "Must be the receiving QP's, or the datagram is dropped.", hex],
    ["src_qpn", "Source QP", "Where an answer goes.", hex],
  ]],
  ["Chunk header, of softnic's EFA", [
    ["chunk_seq", "Sequence", "Names the chunk. Its low five bits are the lane."],
    ["fragment", "Fragment", "This packet's place in the chunk, from 0."],
    ["fragments", "Fragments", "The packets of the chunk, which come in any order."],
    ["message_bytes", "Message", "The bytes of the whole message."],
  ]],
  ["FETH, the kind of flush", [
    ["flush_type", "Placement", "1 makes earlier WRITEs visible to all, 2 makes them persistent, and 3 does both."],
    ["flush_level", "Selectivity", "0 covers the range of the RETH, and 1 the whole memory region."],
  ]],
  ["RETH or AtomicETH: the remote memory", [
    ["va", "Address", "In the responder's memory region."],
    ["rkey", "R_Key", "Names that region, and grants the access.", hex],
    ["dma_bytes", "DMA length", "The bytes of the whole operation, not of this packet."],
    ["swap_add", "Swap or add", "The value to store, or to add."],
    ["compare", "Compare", "COMPARE_SWAP stores only if the memory holds this."],
  ]],
  ["AETH, the acknowledgement", [
    ["syndrome", "Syndrome", explainSyndrome, hex],
    ["msn", "MSN", "How many messages the responder has completed."],
    ["original", "Original", "What the memory held before the atomic."],
  ]],
  ["The rest", [
    ["imm", "Immediate", "Goes to the receiver's completion, and uses up a receive.", hex],
    ["invalidate_rkey", "Invalidate", "The receiver revokes this R_Key.", hex],
    ["payload_bytes", "Payload", "Bytes of data. The page holds none of them."],
    ["icrc", "ICRC", "A CRC of all that no router changes, from IP's header on.", hex],
    ["icrc_ok", "ICRC is right", "The receiver drops a packet whose ICRC is wrong."],
  ]],
  ["IP and UDP", [
    ["src", "Source", "The sender's GID."],
    ["dst", "Destination", "The receiver's GID."],
    ["vlan", "VLAN", "The Ethernet tag's ID."],
    ["dscp", "DSCP", "Picks the switch's queue, and so whether PFC protects the packet."],
    ["ecn", "ECN", "1 or 2: a switch may mark it. 3: a congested switch has."],
    ["ttl", "TTL", "Hops left."],
    ["src_port", "Source port", "Only spreads connections over the network's paths."],
  ]],
];

/** @type {Field[]} */
const CM_FIELDS = [
  ["local_id", "Local ID", "The sender's name for this connection.", hex],
  ["remote_id", "Remote ID", "The receiver's name for it.", hex],
  ["service_id", "Service ID", "With rdma_cm, the port space and then 16 bits of port."],
  ["qpn", "QP", "The sender's QP; in a DREQ, the receiver's.", hex],
  ["starting_psn", "Starting PSN", "Linux expects the peer's requests to start here.", hex],
  ["qkey", "Q_Key", "For datagrams to that QP.", hex],
  ["mtu_code", "Path MTU", "The most payload in a packet.", (code) => String(128 << code)],
  ["initiator_depth", "Initiator depth", "READs and atomics that the sender has in flight."],
  ["responder_resources", "Responder resources", "Those that it takes from its peer."],
  ["ack_timeout", "ACK timeout", "4.096 µs times 2 to this power. In a REP, the ACK delay."],
  ["retry_count", "Retry count", "Resendings before IBV_WC_RETRY_EXC_ERR."],
  ["rnr_retry_count", "RNR retry count", "Tries after an RNR NAK. 7 is for ever."],
  ["srq", "SRQ", "1 if the sender's QP uses a shared receive queue."],
  ["traffic_class", "Traffic class", "IP's TOS byte for this connection."],
  ["reason", "Reason", "Why it was rejected. In a SIDR_REP, 0 is success."],
  ["private_data", "Private data", "The program's own bytes, in hex.", (data) => data || "none"],
];

// ---- Elements ----

/** @param {string} id @returns {any} */
const byId = (id) => document.getElementById(id);

/** @param {string} tag @param {string} className @param {...(string | Node)} children */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** @param {string} className @param {() => void} action @param {...(string | Node)} children */
function button(className, action, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", action);
  return node;
}

/** @param {Item[]} problems */
function severity(problems) {
  return problems.some((problem) => problem.severity === "error") ? "error"
    : problems.length ? "warning" : "";
}

// ---- The details of a packet ----

/** @param {string} title @param {Field[]} fields @param {Item} item @returns {Node[]} */
function explainFields(title, fields, item) {
  const list = element("dl", "");
  for (const [key, name, meaning, show] of fields) {
    const value = item[key];
    if (value === undefined) continue;
    const shown = typeof value === "boolean" ? (value ? "yes" : "no") : (show ?? String)(value);
    list.append(element("dt", "", name), element("dd", "", shown),
      element("dd", "meaning", typeof meaning === "string" ? meaning : meaning(value)));
  }
  return list.children.length ? [element("h2", "", title), list] : [];
}

/** @param {Item} packet */
const isResponse = (packet) => /ACK$|RESPONSE/.test(packet.name ?? "");

/** Finds the operation that begins at the row's packet or covers its PSN. @param {Row} row */
function operationOf(row) {
  const { packet } = row;
  if (row.operation || row.cm || packet.src_qpn !== undefined || packet.name === "CNP")
    return row.operation;
  const requester = isResponse(packet) ? 1 - Number(packet.from) : packet.from;
  for (let i = row.index; i >= Math.max(0, row.index - OPERATION_SEARCH_ROWS); i--) {
    const { operation } = ladder.rows[i];
    if (operation?.from === requester &&
        ((packet.psn - operation.psn) & 0xffffff) < Math.max(operation.packets, 1))
      return operation;
  }
  return undefined;
}

/** @param {Item} operation */
function explainOperation(operation) {
  const section = element("section", "", element("b", "", "Operation"),
    element("p", "", operation.text));
  for (const [name, packet] of [["its start", operation.packet], ["its answer", operation.answer_packet]])
    if (packet !== null && packet !== selected.packet.packet)
      section.append(button("", () => select(rows.get(packet), true), `Go to ${name}`), " ");
  return section;
}

function showDetails() {
  const { packet, problems, cm } = selected;
  const operation = operationOf(selected);
  byId("details").replaceChildren(
    element("h3", "", `Frame ${packet.frame}: ${cm ? "CM " + cm.message : packet.name ?? "no BTH"}`),
    ...problems.map((problem) => element("section", problem.severity,
      element("b", "", problem.title), element("p", "", problem.text),
      element("p", "", `Likely cause: ${problem.cause}`))),
    ...operation ? [explainOperation(operation)] : [],
    ...cm ? [element("section", "", element("p", "", cm.text)),
      ...explainFields("The connection manager's message", CM_FIELDS, cm)] : [],
    ...HEADERS.flatMap(([title, fields]) => explainFields(title, fields, packet)));
}

// ---- The ladder ----

/** @param {Row} row */
function labelOf({ packet, cm }) {
  if (cm) return `CM ${cm.message}`;
  if (!packet.name) return "Too short for a BTH";
  let name = packet.name.replace(/^(RC|UC|UD|SRD|EFA_UD)_/, "");
  if (name === "ACK" && packet.syndrome >= (packet.chunk_seq ? 1 : 32))
    name = packet.syndrome >> 5 === 1 ? "RNR NAK" : "NAK";
  const bytes = packet.payload_bytes || packet.dma_bytes;
  return `${name}, PSN ${hex(packet.psn)}${bytes && name !== "CNP" ? `, ${count(bytes, "byte")}` : ""}`;
}

/** @param {Row} row */
function remarkOf({ packet, problems, operation, cm }) {
  if (problems.length) return `${problems[0].title}: ${problems[0].text}`;
  if (operation) return operation.text.replace(/ at 0x\w+, R_Key 0x\w+/, "");
  if (cm) return cm.text.replace(/^CM \w+[:,] /, "");
  if (packet.connection === null) return `${packet.src} to ${packet.dst}`;
  return packet.resent ? "resent" : "";
}

/** @param {Row} row */
function drawRow(row) {
  const { packet } = row;
  const kind = row.cm ? "cm" : packet.resent ? "resent" : isResponse(packet) ? "response" : "";
  const remark = element("span", "remark", remarkOf(row));
  const node = element("div", `row from-${packet.from ?? 0} ${kind} ${severity(row.problems)}`,
    element("span", "time", (packet.time_ns / 1e9).toFixed(6)),
    element("span", "frame", String(packet.frame)),
    element("span", "arrow-cell", element("span", "label", labelOf(row)), element("span", "arrow")),
    remark);
  remark.title = remark.textContent ?? "";
  node.style.top = `${row.index * ROW_PIXELS}px`;
  node.setAttribute("role", "option");
  node.setAttribute("aria-selected", String(row === selected));
  node.addEventListener("click", () => select(row, false));
  return node;
}

function drawRows() {
  const { scrollTop, clientHeight } = byId("ladder");
  const first = Math.floor(scrollTop / ROW_PIXELS);
  const visible = ladder.rows.slice(first, first + Math.ceil(clientHeight / ROW_PIXELS) + 1);
  byId("rows").replaceChildren(...visible.map(drawRow));
}

/** Returns how many pixels of the overview map the ladder's rows fill. */
const mapPixels = () => Math.min(byId("map").clientHeight, ladder.rows.length * ROW_PIXELS);

function drawMap() {
  const canvas = byId("map");
  const colours = getComputedStyle(document.documentElement);
  const scale = mapPixels() / ladder.rows.length;
  canvas.height = canvas.clientHeight;
  canvas.width = canvas.clientWidth;
  const context = canvas.getContext("2d");
  for (const level of ["warning", "error"]) {
    context.fillStyle = colours.getPropertyValue(`--${level}`);
    for (const row of ladder.rows)
      if (severity(row.problems) === level)
        context.fillRect(2, Math.floor(row.index * scale), canvas.width - 4, Math.max(scale, 2));
  }
}

/** @param {Ladder} wanted */
function showLadder(wanted) {
  const { connection } = wanted;
  ladder = wanted;
  byId("about").textContent = !connection ? "Packets of no connection" : [
    `#${connection.number} ${connection.transport ?? ""}`, count(ladder.rows.length, "packet"),
    connection.mtu_bytes && `MTU ${connection.mtu_bytes}`, connection.cm_state,
    connection.paired_by === "guess" && "paired by a guess"].filter(Boolean).join(", ");
  byId("left").textContent = connection ? endName(connection.ends[0], "\n") : "";
  byId("right").textContent = connection ? endName(connection.ends[1], "\n") : "";
  byId("rows").style.height = `${ladder.rows.length * ROW_PIXELS}px`;
  listConnections();
  drawMap();
}

/** @param {Row | undefined} row @param {boolean} centre */
function select(row, centre) {
  if (!row) return;
  const view = byId("ladder"), top = row.index * ROW_PIXELS;
  const wanted = /** @type {Ladder} */ (ladders.get(row.packet.connection));
  if (wanted !== ladder) showLadder(wanted);
  selected = row;
  if (centre && (top < view.scrollTop || top + ROW_PIXELS > view.scrollTop + view.clientHeight))
    view.scrollTop = top - view.clientHeight / 2;
  view.scrollTop = Math.min(top, Math.max(view.scrollTop, top + ROW_PIXELS - view.clientHeight));
  drawRows();
  showDetails();
}

/**
 * Selects the next or the previous problem, and wraps around at either end of the list.
 * @param {Item[]} problems @param {1 | -1} direction
 */
function goToProblem(problems, direction) {
  const here = selected.packet.packet;
  const problem = direction > 0 ? problems.find((each) => each.packet > here) ?? problems[0]
    : problems.findLast((each) => each.packet < here) ?? problems.at(-1);
  if (problem) select(rows.get(problem.packet), true);
}

// ---- The summary ----

/** @param {Ladder} listed */
function connectionButton(listed) {
  const { connection, rows: [first] } = listed;
  const node = button("", () => select(first, true), ...!connection ? ["No connection"] : [
    element("b", "", `#${connection.number} ${connection.transport ?? ""}`),
    ` ${count(listed.rows.length, "packet")}`,
    ...connection.ends.map((end) => element("span", "", endName(end, " "))),
    element("span", "warning", connection.problems ? count(connection.problems, "problem") : "")]);
  node.setAttribute("aria-current", String(listed === ladder));
  return node;
}

function listConnections() {
  const wanted = byId("search").value.trim().toLowerCase();
  const found = [...ladders.values()].filter(({ connection }) => !wanted ||
    connection?.ends.some((end) => endName(end, " ").toLowerCase().includes(wanted)));
  const more = found.length - LISTED_CONNECTIONS;
  byId("connections").replaceChildren(...found.slice(0, LISTED_CONNECTIONS).map(connectionButton),
    more > 0 ? `${more.toLocaleString("en")} more: search for one.` : found.length ? "" : "None.");
}

function listProblems() {
  /** @type {Map<string, Item[]>} */
  const kinds = new Map();
  for (const problem of report.problems) {
    if (!kinds.has(problem.title)) kinds.set(problem.title, []);
    kinds.get(problem.title)?.push(problem);
  }
  const lists = [...kinds].sort(([, a], [, b]) => severity(a).localeCompare(severity(b)));
  byId("problems").replaceChildren(...lists.map(([title, problems]) =>
    button(severity(problems), () => goToProblem(problems, 1),
      `${title}: ${problems.length.toLocaleString("en")}`)), kinds.size ? "" : "None.");
}

function showSummary() {
  const { capture, connections, problems } = report;
  document.title = `${capture.file} - softnic decode`;
  byId("file").textContent = capture.file;
  byId("summary").textContent = [count(capture.packets, `${capture.network} packet`),
    count(connections.length, "connection"),
    problems.length ? count(problems.length, "problem") : "no problems"].join(", ");
  byId("notes").append(...capture.notes.map((/** @type {string} */ note) => element("li", "", note)));
  byId("search").hidden = ladders.size < 8;
  byId("previous").hidden = byId("next").hidden = !problems.length;
  listProblems();
}

// ---- Loading and input ----

/** @returns {Promise<Report>} */
function loadReport() {
  const text = atob(byId("data").textContent);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function buildLadders() {
  const connections = new Map(report.connections.map((each) => [each.number, each]));
  for (const packet of report.packets) {
    const own = ladders.get(packet.connection) ??
      { connection: connections.get(Number(packet.connection)) ?? null, rows: [] };
    const row = { packet, index: own.rows.length, problems: [] };
    ladders.set(packet.connection, own);
    own.rows.push(row);
    rows.set(packet.packet, row);
  }
  const rowOf = (/** @type {Item} */ item) => /** @type {Row} */ (rows.get(item.packet));
  for (const problem of report.problems) rowOf(problem).problems.push(problem);
  for (const operation of report.operations) rowOf(operation).operation = operation;
  for (const message of report.cm) rowOf(message).cm = message;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey)
    return;
  const page = Math.floor(byId("ladder").clientHeight / ROW_PIXELS), last = ladder.rows.length - 1;
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: last, Home: -last }[event.key];
  if (step !== undefined) select(ladder.rows[Math.max(0, Math.min(last, selected.index + step))], false);
  else if (event.key === "n" || event.key === "p") goToProblem(report.problems, event.key === "n" ? 1 : -1);
  else return;
  event.preventDefault();
}

/** @param {number} frame */
function goToFrame(frame) {
  const packet = report.packets.find((each) => each.frame >= frame) ?? report.packets.at(-1);
  select(packet && rows.get(packet.packet), true);
}

function addListeners() {
  byId("ladder").addEventListener("scroll", drawRows);
  byId("search").addEventListener("input", listConnections);
  byId("frame").addEventListener("change", () => goToFrame(Number(byId("frame").value)));
  byId("previous").addEventListener("click", () => goToProblem(report.problems, -1));
  byId("next").addEventListener("click", () => goToProblem(report.problems, 1));
  byId("map").addEventListener("click", (/** @type {MouseEvent} */ event) =>
    select(ladder.rows[Math.floor(event.offsetY / mapPixels() * ladder.rows.length)], true));
  addEventListener("keydown", onKey);
  addEventListener("resize", () => { drawRows(); drawMap(); });
}

async function start() {
  report = await loadReport();
  buildLadders();
  showSummary();
  const first = report.problems.find((each) => each.severity === "error") ?? report.problems[0];
  select(rows.get((first ?? report.packets[0]).packet), true);
  addListeners();
}

start().catch((error) => { byId("summary").textContent = `This browser cannot show the page: ${error}`; });

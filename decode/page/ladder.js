// Draws one connection as a ladder diagram. Only the visible lines exist as elements, so a long
// capture stays fast. A line is as high as its story needs. The scroll bar therefore counts lines
// and not pixels: each SCROLL_PIXELS of it move the ladder by one line.

const SCROLL_PIXELS = 26;

/** @type {Ladder} */
let ladder;
/** @type {Line[]} */
let lines = [];
/** @type {Line} */
let selected;

/** @returns {string[]} */
const captureFiles = () => [...new Set(report.capture.points.map((/** @type {any} */ point) => point.file))];

/** Returns the letter that stands for one of several files, and a space. @param {string} [file] @returns {string} */
const fileLetter = (file) => file ? `${(10 + captureFiles().indexOf(file)).toString(36).toUpperCase()} ` : "";

/** @param {Row} row @returns {string} */
function labelOf({ packet, cm }) {
  if (cm) return `CM ${cm.message}`;
  if (!packet.name) return "Too short for a BTH";
  if (isCnp(packet)) return "CNP";
  let name = packet.name.replace(/^(RC|UC|UD|SRD|EFA_UD)_/, "");
  if (name === "ACK" && packet.syndrome >= (packet.chunk_seq ? 1 : 32))
    name = packet.syndrome >> 5 === 1 ? "RNR NAK" : "NAK";
  const bytes = packet.payload_bytes || packet.dma_bytes;
  return `${name}, PSN ${hex(packet.psn)}${bytes ? `, ${count(bytes, "byte")}` : ""}`;
}

/** @param {Row} row @returns {string} */
function remarkOf({ packet, problems, operation, cm }) {
  if (problems.length) return problems.map((problem) => `${problem.title}: ${problem.text}`).join("\n");
  if (cm) return cm.text.replace(/^CM \w+[:,] /, "");
  if (isCnp(packet)) return "asks the sender to slow down";
  return [operation?.text.replace(/ at 0x\w+, R_Key 0x\w+/, ""),
    packet.connection === null && `${packet.src} to ${packet.dst}: ${packet.text}`,
    packet.resent && "resent", isMarked(packet) && "marked by a congested switch"].filter(Boolean).join("; ");
}

/**
 * @param {string} className @param {Item | undefined} packet Gives the line's time and frame.
 * @param {string} label @param {string} remark @returns {HTMLElement}
 */
function lineElement(className, packet, label, remark) {
  return element("div", `row ${className}`,
    element("span", "time", packet ? seconds(packet.time_ns) : ""),
    element("span", "frame", packet ? fileLetter(packet.file) + packet.frame : ""),
    element("span", "arrow-cell", element("span", "label", label), element("span", "arrow")),
    element("span", "remark", remark.replace(/(\d) (?=[nµm]?s\b)/g, "$1\u00a0")));
}

/** @param {Row} row @returns {HTMLElement} */
function packetElement(row) {
  const { packet } = row;
  const kind = row.cm ? "cm" : packet.resent ? "resent" : isCnp(packet) ? "cnp"
    : isMarked(packet) ? "mark" : isResponse(packet) ? "response" : "";
  return lineElement(`from-${packet.from ?? 0} ${kind} ${severity(row.problems)}`, packet,
    labelOf(row), remarkOf(row));
}

/** @param {Fold} fold @returns {HTMLElement} */
function foldElement({ run, open }) {
  const first = run[0].packet, last = run[run.length - 1].packet;
  const senders = [...new Set(run.map((row) => `from-${row.packet.from ?? 0}`))];
  const bytes = run.reduce((sum, row) => sum + dataBytes(row), 0);
  const name = run.every((row) => row.packet.name === first.name) ? first.name.replace(/^[A-Z]+_/, "") : "MIDDLE";
  const node = lineElement(`fold ${open ? "" : senders.join(" ")} ${isResponse(first) ? "response" : ""}`,
    open ? undefined : first, `${open ? "▾" : "▸"} ${grouped(run.length)} × ${name}, ${count(bytes, "byte")}`,
    `${senders.length > 1 ? "both ways," : `PSN ${hex(first.psn)} to ${hex(last.psn)}`} in ${duration(last.time_ns - first.time_ns)}`);
  node.setAttribute("aria-expanded", String(open));
  return node;
}

/** @param {Gap} gap @returns {HTMLElement} */
function gapElement(gap) {
  return lineElement(`gap ${gap.stalls.length ? "stalled" : ""}`, undefined,
    `no packet for ${duration(gap.end_ns - gap.start_ns)}`, gapStory(gap, 1).join(" "));
}

/** @param {Line} line @returns {HTMLElement} */
function drawLine(line) {
  const node = "run" in line ? foldElement(line) : "after" in line ? gapElement(line) : packetElement(line);
  node.setAttribute("role", "option");
  node.setAttribute("aria-selected", String(line === selected));
  node.addEventListener("click", () => "run" in line ? toggleFold(line) : select(line, false));
  return node;
}

/** Returns the most lines that can be in sight. @returns {number} */
const linesInSight = () => Math.ceil(byId("ladder").clientHeight / SCROLL_PIXELS) + 1;

/** @returns {void} */
function drawLines() {
  const position = byId("ladder").scrollTop / SCROLL_PIXELS, first = Math.floor(position);
  const nodes = lines.slice(first, first + linesInSight()).map(drawLine);
  byId("rows").replaceChildren(...nodes);
  if (nodes.length) nodes[0].style.marginTop = `${(first - position) * nodes[0].offsetHeight}px`;
}

/**
 * Returns the scroll position at which a line ends within `pixels` of the top. It measures by
 * drawing, so the caller must draw the lines again.
 * @param {number} index @param {number} pixels @returns {number}
 */
function scrollToFit(index, pixels) {
  const nodes = lines.slice(Math.max(0, index - linesInSight()), index + 1).map(drawLine);
  byId("rows").replaceChildren(...nodes);
  const fitting = nodes.reverse().filter((node) => (pixels -= node.offsetHeight) >= 0).length;
  return (index + 1 - Math.max(fitting, 1)) * SCROLL_PIXELS;
}

/** Marks the problems and stalls beside the scroll bar. @returns {void} */
function drawMap() {
  const { context, width } = clearCanvas(byId("map")), scale = mapPixels() / lines.length;
  /** @param {Line} line @returns {string} */
  const levelOf = (line) => "packet" in line ? severity(line.problems) : "after" in line && line.stalls.length ? "stall" : "";
  for (const level of ["stall", "warning", "error"]) {
    context.fillStyle = colour(level);
    lines.forEach((line, index) => {
      if (levelOf(line) === level) context.fillRect(2, Math.floor(index * scale), width - 4, Math.max(scale, 2));
    });
  }
}

/** Returns how many pixels of the map the ladder's lines fill. @returns {number} */
const mapPixels = () => Math.min(byId("map").clientHeight, lines.length * SCROLL_PIXELS);

/** Rebuilds the lines after the ladder, its folds or the window's size changed. @returns {void} */
function layOutLadder() {
  const { clientHeight } = byId("ladder");
  lines = linesOf(ladder, byId("folding").checked);
  byId("rows").style.height = `${clientHeight}px`;
  byId("track").style.height = `${scrollToFit(lines.length - 1, clientHeight) + clientHeight}px`;
  drawLines();
  drawMap();
}

/** @param {Ladder} wanted @returns {void} */
function showLadder(wanted) {
  const { connection } = wanted;
  ladder = wanted;
  byId("chosen").value = String(connection?.number ?? "");
  byId("about").textContent = [count(ladder.rows.length, "packet"),
    connection?.mtu_bytes && `MTU ${connection.mtu_bytes}`, connection?.cm_state,
    connection?.paired_by === "guess" && "paired by a guess",
    ...ladder.rows[0].packet.file ? captureFiles().map((file) => `${fileLetter(file)}is ${file}`) : []].filter(Boolean).join(", ");
  byId("left").textContent = connection ? endName(connection.ends[0], "\n") : "";
  byId("right").textContent = connection ? endName(connection.ends[1], "\n") : "";
  showView("packets");
  layOutLadder();
}

/** Shows a line in its ladder, and unfolds it if it is hidden. @param {Line | undefined} line @param {boolean} centre @returns {void} */
function select(line, centre) {
  if (!line) return;
  const view = byId("ladder"), { packet } = firstRow(line);
  const wanted = /** @type {Ladder} */ (ladders.get(packet.connection));
  const arrives = wanted !== ladder || byId("packets").hidden;
  if (arrives) showLadder(wanted);
  if ("packet" in line && line.fold && !lines.includes(line)) {
    line.fold.open = true;
    layOutLadder();
  }
  selected = line;
  rank = packet.packet;
  const index = lines.indexOf(line), highest = index * SCROLL_PIXELS, lowest = scrollToFit(index, view.clientHeight);
  const inSight = !arrives && lowest <= view.scrollTop && view.scrollTop <= highest;
  view.scrollTop = centre && !inSight ? scrollToFit(index, view.clientHeight / 2)
    : Math.min(highest, Math.max(view.scrollTop, lowest));
  drawLines();
  showDetails(line);
}

/** @param {Fold} fold @returns {void} */
function toggleFold(fold) {
  fold.open = !fold.open;
  layOutLadder();
  select(fold, false);
}

/** Follows the check box that turns folding on and off. @returns {void} */
function onFoldingChanged() {
  const folding = byId("folding").checked;
  for (const own of ladders.values())
    for (const line of own.folded ?? []) if ("run" in line) line.open = false;
  layOutLadder();
  select("after" in selected ? selected : folding && firstRow(selected).fold || firstRow(selected), true);
}

/** @param {string} key @returns {boolean} Whether the key means something in the ladder. */
function onLadderKey(key) {
  const bottom = byId("ladder").getBoundingClientRect().bottom, last = lines.length - 1;
  const page = [...byId("rows").children].filter((node) => node.getBoundingClientRect().bottom <= bottom).length || 1;
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: last, Home: -last }[key];
  if (step !== undefined) select(lines[Math.max(0, Math.min(last, lines.indexOf(selected) + step))], false);
  else if (key === "Enter" && "run" in selected) toggleFold(selected);
  else if (key === "f") byId("folding").click();
  else return false;
  return true;
}

/** @param {number} frame @returns {void} */
function goToFrame(frame) {
  const packet = report.packets.find((each) => each.frame === frame) ??
    report.packets.find((each) => each.frame > frame) ?? report.packets.at(-1);
  select(packet && rows.get(packet.packet), true);
}

/** @returns {void} */
function startLadder() {
  for (const [number, own] of ladders) byId("chosen").append(new Option(longName(own), String(number ?? "")));
  byId("chosen").addEventListener("change", () => {
    const own = /** @type {Ladder} */ (ladders.get(Number(byId("chosen").value) || null));
    select(lineAt(own, firstRow(selected).packet.time_ns), true);
  });
  byId("ladder").addEventListener("scroll", drawLines);
  byId("folding").addEventListener("change", onFoldingChanged);
  byId("frame").addEventListener("change", () => goToFrame(Number(byId("frame").value)));
  byId("map").addEventListener("click", (/** @type {MouseEvent} */ event) =>
    select(lines[Math.floor(event.offsetY / mapPixels() * lines.length)], true));
}

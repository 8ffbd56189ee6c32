// Starts the page, switches between the overview and the ladder, and steps through the problems.

/** Where the user is, as a packet number or a problem's `rank`. The next problem is the first after it. */
let rank = 0;

/** @returns {void} */
function drawOverview() {
  searchConnections();
  fitAxis(listed);
  drawChart(listed);
  drawLanes(listed);
  drawConnections();
  byId("whole").hidden = !zoom;
}

/** Switches the view, so that the browser's Back button undoes it. @param {"overview" | "packets"} view @returns {void} */
function showView(view) {
  if (!byId(view).hidden) return;
  if ((history.state ?? "overview") !== view) history.pushState(view, "");
  byId("overview").hidden = view !== "overview";
  byId("packets").hidden = byId("back").hidden = view !== "packets";
  if (view === "overview") drawOverview();
  byId(view === "overview" ? view : "ladder").focus({ preventScroll: true });
}

/** Shows a problem in the ladder, or in the overview if it has no connection. @param {Item} problem @returns {void} */
function showProblem(problem) {
  const [own] = laddersOfProblem(problem);
  const stall = own?.stalls.find((each) => each.end_ns > problem.time_ns && each.start_ns < problem.end_ns);
  const line = rows.get(problem.packet) ??
    (own && lineAt(own, stall ? (stall.start_ns + stall.end_ns) / 2 : problem.time_ns));
  if (line) {
    select(line, true);
    if (!rows.has(problem.packet) && !("after" in line && problem.packet === null)) byId("details").firstChild.after(explainProblem(problem));
  } else {
    showView("overview");
    listProblems(problem);
  }
  rank = problem.rank;
}

/**
 * Shows the next or the previous problem, and wraps around at either end of the list.
 * @param {Item[]} problems @param {1 | -1} direction @returns {void}
 */
function goToProblem(problems, direction) {
  const problem = direction > 0 ? problems.find((each) => each.rank > rank) ?? problems[0]
    : problems.findLast((each) => each.rank < rank) ?? problems.at(-1);
  if (problem) showProblem(problem);
}

/**
 * Lists each kind of problem, errors first, and explains one problem of each.
 * @param {Item} [current] The one to explain for its kind. By default that is the first.
 * @returns {void}
 */
function listProblems(current) {
  /** @type {Map<string, Item[]>} */
  const kinds = new Map();
  for (const problem of report.problems) {
    if (!kinds.has(problem.title)) kinds.set(problem.title, []);
    kinds.get(problem.title)?.push(problem);
  }
  const lists = [...kinds.values()].sort((a, b) => severity(a).localeCompare(severity(b)));
  byId("kinds").replaceChildren(...lists.map((problems) => button(severity(problems),
    () => goToProblem(problems, 1), `${problems[0].title}: ${grouped(problems.length)}`)));
  byId("problems").replaceChildren(...lists.map((problems) => {
    const problem = current && problems.includes(current) ? current : problems[0];
    const section = explainProblem(problem);
    if (lists.length > 1)
      section.lastChild?.replaceWith(element("details", "", element("summary", "", "Likely cause"), problem.cause));
    if (problems.length > 1)
      section.firstChild?.after(` (${grouped(problems.indexOf(problem) + 1)} of ${grouped(problems.length)})`);
    if (laddersOfProblem(problem).length) section.append(button("", () => showProblem(problem), "Show in the ladder"));
    return section;
  }), kinds.size ? "" : "None.");
}

/** @returns {void} */
function showSummary() {
  const { capture, connections, problems } = report;
  document.title = `${capture.file} - softnic decode`;
  byId("file").textContent = capture.file;
  byId("summary").textContent = [count(capture.packets, `${capture.network} packet`),
    count(connections.length, "connection"),
    problems.length ? count(problems.length, "problem") : "no problems"].join(", ");
  byId("notes").append(...capture.notes.map((/** @type {string} */ note) => element("li", "", note)));
  byId("notes-title").hidden = !capture.notes.length;
  byId("previous").hidden = byId("next").hidden = !problems.length;
  listProblems();
}

/** @param {KeyboardEvent} event @returns {void} */
function onKey(event) {
  const { key } = event, target = /** @type {HTMLElement} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey ||
      target.matches("input:not([type=checkbox])") || key.length > 1 && target.matches("select") ||
      key === "Enter" && target.matches("button"))
    return;
  if (key === "n" || key === "p") goToProblem(report.problems, key === "n" ? 1 : -1);
  else if (key === "o" || key === "Escape") showView("overview");
  else if (byId("packets").hidden || !onLadderKey(key)) return;
  event.preventDefault();
}

/** @returns {void} */
function addListeners() {
  /** @returns {void} */
  const redraw = () => byId("packets").hidden ? drawOverview() : layOutLadder();
  byId("previous").addEventListener("click", () => goToProblem(report.problems, -1));
  byId("next").addEventListener("click", () => goToProblem(report.problems, 1));
  byId("back").addEventListener("click", () => showView("overview"));
  byId("whole").addEventListener("click", () => setZoom(null));
  followPointer(byId("throughput"), chartTarget);
  addEventListener("keydown", onKey);
  addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  addEventListener("popstate", () => history.state === "packets" ? select(selected, true) : showView("overview"));
}

/** @returns {Promise<void>} */
async function start() {
  report = await loadReport();
  indexReport();
  showSummary();
  startLanes();
  startConnections();
  startLadder();
  history.replaceState("overview", "");
  showView("overview");
  addListeners();
}

start().catch((error) => { byId("summary").textContent = `This browser cannot show the page: ${error}`; });

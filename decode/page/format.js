// Formats numbers and builds elements. Text is inserted only as text nodes, so a capture cannot
// add markup. decode.am joins the page's scripts into one, and this one comes first.
"use strict";

/** @typedef {[size: number, name: string]} Unit */

/** @type {Unit[]} */
const TIME_UNITS = [[1, "ns"], [1e3, "µs"], [1e6, "ms"], [1e9, "s"]];
/** @type {Unit[]} */
const RATE_UNITS = [[1, "b/s"], [1e3, "kb/s"], [1e6, "Mb/s"], [1e9, "Gb/s"], [1e12, "Tb/s"]];
/** @type {Unit[]} */
const BYTE_UNITS = [[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"]];

/** @param {number} value @returns {string} */
const hex = (value) => "0x" + value.toString(16);

/** @param {number} value @returns {string} */
const grouped = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun @returns {string} */
const count = (value, noun) => `${grouped(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value @param {Unit[]} units @returns {Unit} */
const unitFor = (value, units) => units.findLast(([size]) => Math.abs(value) >= size * 0.9995) ?? units[0];

/** Rounds to three digits, in the unit that suits. @param {number} value @param {Unit[]} units @returns {string} */
function withUnit(value, units) {
  const [size, name] = unitFor(value, units);
  return `${Number((value / size).toPrecision(3))} ${name}`;
}

/** @param {number} ns @returns {string} */
const duration = (ns) => withUnit(ns, TIME_UNITS);

/** @param {number} ns @returns {string} */
const seconds = (ns) => (ns / 1e9).toFixed(6);

/** Rounds up to 1, 2 or 5 times a power of ten, and to at least 1. @param {number} value @returns {number} */
function roundStep(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 5].find((factor) => power * factor >= value) ?? 10);
}

/** @param {End} end @param {string} between @returns {string} */
function endName(end, between) {
  return end.address + (end.qpn === null ? "" : `${between}QP ${hex(end.qpn)}`);
}

/** @param {Ladder} ladder @returns {string} */
function shortName({ connection }) {
  return connection ? `#${connection.number} ${connection.transport ?? ""}`.trim() : "No connection";
}

/** @param {Ladder} ladder @returns {string} */
function longName(ladder) {
  const ends = ladder.connection?.ends.map((end) => endName(end, " ")) ?? [];
  return `${shortName(ladder)} ${ends.join(" ↔ ")} ${ladder.connection?.tenant ?? ""}`.trim();
}

/** @param {string} id @returns {any} */
const byId = (id) => document.getElementById(id);

/** @param {string} tag @param {string} className @param {...(string | Node)} children @returns {HTMLElement} */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** @param {string} className @param {() => void} action @param {...(string | Node)} children @returns {HTMLElement} */
function button(className, action, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", action);
  return node;
}

/** Returns the value of a colour that page.css defines. @param {string} name @returns {string} */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Clears a canvas, and returns a context that draws on it in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @returns {{context: CanvasRenderingContext2D, width: number, height: number}}
 */
function clearCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  context.scale(devicePixelRatio, devicePixelRatio);
  return { context, width, height };
}

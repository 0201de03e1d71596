"use strict";
// Labels, ids and words come from the stream. They reach the page only as text nodes, made here.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Only what differs is changed, so that focus, selected text and opened lists outlast a refresh.
function update(parent, children) {
  children.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old.isEqualNode(fresh)) return;
    else if (old.hasChildNodes() && old.cloneNode().isEqualNode(fresh.cloneNode())) update(old, [...fresh.childNodes]);
    else old.replaceWith(fresh);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const format = (options) => {
  const formatter = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : formatter.format(value));
};
const whole = format({ maximumFractionDigits: 0 });
const brief = format({ notation: "compact", maximumSignificantDigits: 3 });
const rough = format({ notation: "compact" });
const decimal = format({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
const significant = format({ maximumSignificantDigits: 4 });
const percent = format({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");

const note = (text) => element("p", { className: "note" }, text);
// The `kind` is "notice", "warning" or "alarm".
const banner = (kind, ...content) => element("p", { className: `banner ${kind}` }, ...content);

// A name is never cut short. It wraps, by preference where its words are joined.
function wrapped(text) {
  const words = text.split(/(?<=[_./@])/).flatMap((word) => [element("wbr"), word]);
  return element("span", { className: "name" }, ...words.slice(1));
}

// The bar lies under the name, so that it has the column's whole width on any screen.
function withBar(text, share) {
  const fill = element("span", { className: share < 0 ? "bar against" : "bar" });
  fill.style.width = `${100 * Math.abs(share || 0)}%`;
  return element("div", {}, wrapped(text), element("span", { className: "track" }, fill));
}

// Rows past the first `shown` wait behind a switch that says how many there are.
function table(header, rows, shown = Infinity) {
  const row = (tag, cells, className) => element("tr", { className }, ...cells.map((cell) => element(tag, {}, cell)));
  const body = rows.map((cells, index) => row("td", cells, index < shown ? "" : "extra"));
  const grid = element("table", {}, element("thead", {}, row("th", header, "")), element("tbody", {}, ...body));
  const more = element("label", { className: "more" }, element("input", { type: "checkbox" }), `Show all ${whole(rows.length)}`);
  return element("div", { className: "list" }, element("div", { className: "rows" }, grid), ...(rows.length > shown ? [more] : []));
}

"use strict";
// Labels, ids and words come from the stream. They reach the page only as text nodes, made here.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const format = (options) => {
  const formatter = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : formatter.format(value));
};
const whole = format({ maximumFractionDigits: 0 });
const brief = format({ notation: "compact", maximumSignificantDigits: 3 });
const rough = format({ notation: "compact" });
const decimal = format({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
const percent = format({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });

const note = (text) => element("p", { className: "note" }, text);

function table(header, rows) {
  const cell = (tag) => (content) =>
    element(tag, typeof content === "string" ? { title: content } : {}, content);
  const row = (tag) => (cells) => element("tr", {}, ...cells.map(cell(tag)));
  return element(
    "table",
    {},
    element("thead", {}, row("th")(header)),
    element("tbody", {}, ...rows.map(row("td"))),
  );
}

function bar(share) {
  const node = element("span", { className: share < 0 ? "bar against" : "bar" });
  node.style.width = `${100 * Math.abs(share || 0)}%`;
  return node;
}

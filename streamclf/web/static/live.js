"use strict";
// What only a running service has: polling, throughput, lag, and the box to try an event.

document.body.classList.add("serving");
const showThroughput = timePlot("throughput", "accent", 1);
const showLag = timePlot("lag", "amber", 2);
// `fetch` refuses a URL with credentials, and the page's own may have them.
const ask = (path, options) => fetch(new URL(path, location.origin + location.pathname), options);

function showStatus(status) {
  byId("status").textContent = byId("status").dataset.status = status;
}

function showLive(view) {
  const [, rate, lag] = view.samples.at(-1) ?? [];
  show(view);
  byId("tiles").append(tile("Events a second", whole(rate), `lag ${whole(lag)}`));
  showThroughput(view.samples);
  showLag(view.samples);
  showStatus(view.status);
  byId("event").placeholder = `{${view.fields.map((name) => `${JSON.stringify(name)}: null`).join(", ")}}`;
}

async function poll() {
  const view = await ask("dashboard.json")
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  setTimeout(poll, 1000);
  if (view) showLive(view);
  else showStatus("unreachable");
}

const part = (title, content) => element("div", {}, element("h3", {}, title), content);
const capital = (key) => key.charAt(0).toUpperCase() + key.slice(1).replaceAll("_", " ");

function plain(value) {
  if (typeof value === "number") return String(+value.toPrecision(4));
  return typeof value === "string" ? value : JSON.stringify(value ?? null);
}

// Each model explains itself with lists of its own, so their columns are not fixed here.
function reasons(explain) {
  const lists = Object.entries(explain).filter(([, value]) => Array.isArray(value) && value.length);
  const facts = Object.entries(explain).filter(([, value]) => !Array.isArray(value));
  const tables = lists.map(([name, rows]) => {
    const keys = [...new Set(rows.flatMap(Object.keys))];
    const cells = rows.map((row) => keys.map((key) => plain(row[key] ?? "")));
    return part(capital(name), table(keys.map(capital), cells));
  });
  return [...tables, note(facts.map(([name, value]) => `${capital(name)}: ${plain(value)}`).join(" · "))];
}

function explanation({ prediction, proba, verdict, explain, error, reason }) {
  if (error ?? reason) return [element("p", { className: "warning" }, error ?? reason)];
  if (prediction == null) return [note("There is no prediction until two classes have been learned.")];
  const likeliest = Object.entries(proba).sort((a, b) => b[1] - a[1]).slice(0, 8);
  const rows = likeliest.map(([name, share]) => [name, bar(share), percent(share)]);
  const title = `Predicted: ${prediction}${verdict ? ` (verdict: ${verdict})` : ""}`;
  return [part(title, table(["Class", "", "Probability"], rows)), ...reasons(explain ?? {})];
}

byId("trial").addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = (byId("event").value ||= byId("event").placeholder);
  const answer = await ask("predict?explain=true", { method: "POST", headers: { "Content-Type": "application/json" }, body })
    .then((response) => response.json())
    .catch(() => ({ error: "The service did not answer." }));
  byId("answer").replaceChildren(...[answer].flat().slice(0, 5).flatMap(explanation));
});

poll();

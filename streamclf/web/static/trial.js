"use strict";
// The box to try an event, and how an answer is laid out.

const MOST_ANSWERS = 50;
const part = (title, content) => element("div", {}, element("h3", {}, title), content);
const capital = (key) => key.charAt(0).toUpperCase() + key.slice(1).replaceAll("_", " ");
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

// What the model has worked out is rounded. What the event said is not.
function plain(value, key) {
  if (Array.isArray(value)) return value.map((item) => plain(item, key)).join(", ");
  if (isObject(value)) return Object.entries(value).map(([name, item]) => `${name}: ${plain(item, name)}`).join(", ");
  if (typeof value !== "number" || key === "value" || key === "id") return String(value ?? "");
  const size = Math.abs(value);
  if (size >= 1e9 || (size && size < 1e-4)) return value.toExponential(2);
  return size >= 1000 ? whole(value) : significant(value);
}

// Each model explains itself with lists of its own, so their columns are not fixed here.
// A row's `reason` is a sentence, which goes under its first cell.
function reasons(explain) {
  const isList = ([, value]) => Array.isArray(value) && value.every(isObject);
  const cell = (value, key) => (typeof value === "number" ? plain(value, key) : wrapped(plain(value, key)));
  const entries = Object.entries(explain).filter(([, value]) => value != null);
  const tables = entries.filter(isList).filter(([, rows]) => rows.length).map(([name, rows]) => {
    const keys = [...new Set(rows.flatMap(Object.keys))].filter((key) => key !== "reason");
    const cells = (row) => keys.map((key, column) =>
      (column || !row.reason ? cell(row[key], key) : element("div", {}, cell(row[key], key), note(row.reason))));
    return part(capital(name), table(keys.map(capital), rows.map(cells)));
  });
  const facts = entries.filter((entry) => !isList(entry)).map(([name, value]) => `${capital(name)}: ${plain(value, name)}`);
  return [...tables, note(facts.join(" · "))];
}

function explanation({ prediction, proba, verdict, unknown, explain, error, reason }) {
  if (error ?? reason) return [banner("warning", error ?? reason)];
  if (prediction == null) return [note("There is no prediction until two classes have been learned.")];
  const likeliest = Object.entries(proba).sort((a, b) => b[1] - a[1]);
  const rows = likeliest.map(([name, share]) => [withBar(name, share), percent(share)]);
  const title = `Predicted: ${prediction}${verdict ? ` (verdict: ${verdict})` : ""}`;
  const doubt = `This is a guess: the model knows little or nothing of ${unknown?.join(", ") || "this event"}.`;
  return [...(unknown ? [banner("warning", doubt)] : []), part(title, table(["Class", "Probability"], rows, 6)), ...reasons(explain ?? {})];
}

function answers(body) {
  const block = (...content) => element("div", { className: "answer" }, ...content);
  if (!Array.isArray(body)) return [block(...explanation(body))];
  const blocks = body.slice(0, MOST_ANSWERS).map((one, index) => block(note(`Event ${index + 1} of ${whole(body.length)}`), ...explanation(one)));
  if (blocks.length === body.length) return blocks.length ? blocks : [note("The list is empty.")];
  return [banner("notice", `These are the first ${MOST_ANSWERS} of ${whole(body.length)} answers.`), ...blocks];
}

// An answer is never left beside an event that it is not for.
let question = new AbortController();
function withdrawQuestion(...message) {
  question.abort();
  question = new AbortController();
  byId("answer").replaceChildren(...message);
}

byId("event").addEventListener("input", () => withdrawQuestion());
byId("trial").addEventListener("submit", async (event) => {
  event.preventDefault();
  withdrawQuestion(note("Waiting for the answer…"));
  const asked = question.signal;
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: (byId("event").value ||= byId("event").placeholder),
    signal: AbortSignal.any([asked, connection.signal]), // A first explanation may compile, so it has no time limit.
  };
  const body = await ask("predict?explain=true", request)
    .then((response) => response.json())
    .catch(() => ({ error: "The service did not answer." }));
  if (!asked.aborted) byId("answer").replaceChildren(...answers(body));
});

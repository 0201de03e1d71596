"use strict";
// The panels that the dashboard and the report share. Each is a function of the metrics record.

const MATRIX_CLASSES = 12;
const MATRIX_LETTERS = 40; // So many fit across a matrix on a telephone.
const SHOWN_ROWS = 8;
const MOST_MISTAKES = 2000;
const sum = (counts) => counts.reduce((a, b) => a + b, 0);
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);
const largestFirst = (object, key) => Object.entries(object ?? {}).sort((a, b) => b[1][key] - a[1][key]);

function tile(name, value, detail) {
  const parts = [element("small", {}, name), element("b", {}, value), element("small", {}, detail)];
  return element("div", { className: "tile" }, ...parts);
}

function tiles({ accuracy, recent, baselines, events, scored, labels, rejected, abstained }) {
  const best = Math.max(...Object.values(baselines));
  return [
    tile("Recent accuracy", percent(recent.accuracy), `kappa ${decimal(recent.kappa)}`),
    tile("Lifetime accuracy", percent(accuracy), `best baseline ${percent(scored ? best : null)}`),
    tile("Events", whole(events), `${whole(scored)} scored`),
    tile("Waiting for a label", whole(labels.waiting), `${percent(labels.labelled_share)} got one`),
    tile("Rejected", whole(rejected), `${whole(abstained)} abstained`),
  ];
}

function matrixCell(truth, guess, count, total, written) {
  const strength = total ? Math.sqrt(count / total) : 0;
  const className = `cell ${truth === guess ? "right" : ""} ${strength > 0.75 ? "strong" : ""}`;
  const title = `${truth}, predicted as ${guess}: ${whole(count)}`;
  const node = element("div", { className, title }, written(count));
  node.style.setProperty("--share", `${95 * strength}%`);
  return node;
}

function matrix(confusion, names) {
  const written = names.length <= 4 ? whole : (count) => (count ? rough(count) : "");
  const rows = names.flatMap((truth) => {
    const counts = own(confusion, truth) ?? {};
    const cell = (guess) => matrixCell(truth, guess, own(counts, guess) ?? 0, sum(Object.values(counts)), written);
    return [wrapped(truth), ...names.map(cell)];
  });
  const className = `matrix ${names.length <= 3 ? "few" : names.length > 8 ? "many" : ""}`;
  const grid = element("div", { className }, ...["", ...names].map(wrapped), ...rows);
  const cells = `repeat(${names.length}, minmax(0, 1fr))`;
  grid.style.gridTemplate = `auto ${cells} / max-content ${cells}`;
  return [grid];
}

function mistakes(confusion) {
  const all = Object.entries(confusion)
    .flatMap(([truth, row]) => Object.entries(row).map(([guess, count]) => ({ truth, guess, count })))
    .filter(({ truth, guess, count }) => count && truth !== guess)
    .sort((a, b) => b.count - a.count);
  if (!all.length) return [note("No class has been mistaken for another.")];
  const rows = all.slice(0, MOST_MISTAKES).map(({ truth, guess, count }) => [wrapped(truth), wrapped(guess), whole(count)]);
  const total = `${whole(sum(all.map(({ count }) => count)))} mistakes of ${whole(all.length)} kinds, the commonest first.`;
  return [table(["True label", "Mistaken for", "Times"], rows, SHOWN_ROWS), note(total)];
}

// A matrix is drawn only if every class fits with its whole name.
function confusion(metrics) {
  if (!metrics.scored) return [note("Nothing has been scored yet.")];
  const names = largestFirst(metrics.classes, "support").map(([name]) => name);
  const fits = names.length <= MATRIX_CLASSES && names.every((name) => name.length * (names.length + 1) <= MATRIX_LETTERS);
  return fits ? matrix(metrics.confusion, names) : mistakes(metrics.confusion);
}

function classes(metrics) {
  const entries = largestFirst(metrics.classes, "learned");
  if (!entries.length) return [note("No label has arrived yet.")];
  const total = sum(entries.map(([, { learned }]) => learned));
  const rows = entries.map(([name, { learned, precision, recall, support }]) =>
    [withBar(name, learned / entries[0][1].learned), ...[learned / (total || 1), ...(support ? [precision, recall] : [null, null])].map(percent)]);
  return [table(["Class", "Share", "Precision", "Recall"], rows, SHOWN_ROWS)];
}

function members(metrics) {
  const entries = largestFirst(metrics.members, "weight");
  const most = Math.max(...entries.map(([, { weight }]) => Math.abs(weight)));
  const rows = entries.map(([name, { weight, accuracy }]) => [withBar(name, weight / most), decimal(weight), percent(accuracy)]);
  return rows.length ? [table(["Member", "Weight", "Accuracy"], rows, SHOWN_ROWS)] : [];
}

function scores(metrics) {
  const names = {
    accuracy: "Accuracy", kappa: "Kappa", kappa_temporal: "Temporal kappa", macro_f1: "Macro F1",
    log_loss: "Log loss", roc_auc: "ROC AUC", average_precision: "Average precision",
  };
  const rows = Object.entries(names)
    .filter(([key]) => key === "accuracy" || metrics[key] != null)
    .map(([key, name]) => [name, decimal(metrics.recent[key]), decimal(metrics[key])]);
  return [table(["Score", "Recent", "Lifetime"], rows)];
}

function counts({ duplicates, reused_ids, updates, edits, mistimed, corrections, labels }) {
  const rows = (values) => Object.entries(values).map(([name, count]) => [name, whole(count)]);
  const events = {
    "Sent again": duplicates, "Reused an id": reused_ids, "Edited": edits, "Mistimed": mistimed,
    "Expired unlabelled": labels.expired,
  };
  const feedback = {
    "Early": labels.early, "Corrections": corrections, "Unmatched": labels.unmatched, "By default": labels.defaulted,
    "No default: hidden": labels.censored, "In updated rows": updates,
  };
  return [table(["Events", ""], rows(events)), table(["Labels", ""], rows(feedback))];
}

// The warnings begin with a stall, if there is one, and then the alarms in words.
function warnings({ warnings: texts, alarms }) {
  const urgent = alarms.length + Number(texts[0]?.startsWith("stalled:") ?? false);
  return texts.map((text, index) =>
    (index < urgent ? banner("alarm", element("strong", {}, "Alarm: "), text) : banner("warning", text)));
}

const showAccuracy = accuracyPlot();

function showPanels(view) {
  for (const [id, panel] of Object.entries({ warnings, confusion, classes, members, scores, counts })) {
    update(byId(id), view.metrics ? panel(view.metrics) : []);
  }
  showAccuracy(view);
  showDecisions(view.decisions);
}

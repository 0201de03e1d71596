"use strict";
// The panels that the dashboard and the report share. Each is a function of the metrics record.

const MATRIX_CLASSES = 12;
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

function confusion(metrics) {
  const all = largestFirst(metrics.classes, "support").map(([name]) => name);
  if (!metrics.scored) return [note("Nothing has been scored yet.")];
  const names = all.slice(0, MATRIX_CLASSES);
  const written = names.length <= 4 ? whole : (count) => (count ? rough(count) : "");
  const heading = (name) => element("div", { className: "name", title: name }, name);
  const rows = names.flatMap((truth) => {
    const counts = own(metrics.confusion, truth) ?? {};
    const total = Object.values(counts).reduce((a, b) => a + b, 0);
    const cell = (guess) => matrixCell(truth, guess, own(counts, guess) ?? 0, total, written);
    return [heading(truth), ...names.map(cell)];
  });
  const className = `matrix ${names.length <= 4 ? "few" : names.length > 8 ? "many" : ""}`;
  const matrix = element("div", { className }, heading(""), ...names.map(heading), ...rows);
  const cells = `repeat(${names.length}, minmax(0, 1fr))`;
  matrix.style.gridTemplate = `20px ${cells} / fit-content(72px) ${cells}`;
  const more = all.length > names.length;
  return more ? [matrix, note(`The ${names.length} commonest of ${all.length} classes.`)] : [matrix];
}

function classes(metrics) {
  const entries = largestFirst(metrics.classes, "learned");
  if (!entries.length) return [note("No label has arrived yet.")];
  const total = entries.reduce((sum, [, { learned }]) => sum + learned, 0);
  const rows = entries.map(([name, { learned, precision, recall }]) =>
    [name, bar(learned / entries[0][1].learned), ...[learned / (total || 1), precision, recall].map(percent)]);
  return [table(["Class", "", "Share", "Precision", "Recall"], rows)];
}

function members(metrics) {
  const entries = largestFirst(metrics.members, "weight");
  const most = Math.max(...entries.map(([, { weight }]) => Math.abs(weight)));
  const rows = entries.map(([name, { weight, accuracy }]) =>
    [name, bar(weight / most), decimal(weight), percent(accuracy)]);
  return rows.length ? [table(["Member", "", "Weight", "Accuracy"], rows)] : [];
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

const warnings = (metrics) => metrics.warnings.map((text) => element("p", { className: "warning" }, text));

const showAccuracy = accuracyPlot();

function show({ metrics, history }) {
  for (const [id, panel] of Object.entries({ warnings, tiles, confusion, classes, members, scores, counts })) {
    // An unchanged panel is left alone, so that tooltips and selected text stay.
    const fresh = element("div", { id }, ...(metrics ? panel(metrics) : []));
    if (!fresh.isEqualNode(byId(id))) byId(id).replaceChildren(...fresh.children);
  }
  showAccuracy(history, metrics?.drift?.at);
}

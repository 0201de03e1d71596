"use strict";
// The panels that help to choose a cut-off. Each row of their data is [cut-off, flagged, caught].

const ratio = (part, total) => (total ? part / total : null);
const cutoffText = (cutoff) => (cutoff == null ? "–" : cutoff > 0.9999 ? "> 0.9999" : String(+cutoff.toPrecision(cutoff > 0.99 ? 4 : 3)));
const tally = (count) => (count < 1e6 ? whole(count) : brief(count));
const tiny = format({ style: "percent", maximumSignificantDigits: 2 });
const flaggedShare = (share) => (share && share < 0.01 ? tiny(share) : percent(share));
const dots = (tone, size) => ({ show: true, size, stroke: () => colour(tone), fill: () => colour(tone) });

function unitPlot(id, across, up, series) {
  const range = () => [0, 1];
  return plot(id, 240, {
    cursor: { drag: { x: false }, y: false },
    scales: { x: { time: false, range }, y: { range } },
    axes: [shareAxis({ size: 24, label: across }), shareAxis({ size: 42, label: up })],
    series,
  });
}

function precisionRecallPlot() {
  let rows = [];
  let resting; // With the pointer elsewhere, the legend describes the cut-off in use, or else 0.5.
  const shown = (describe) => (chart, value, series, index) => (rows.length ? describe(index ?? resting, chart) : "–");
  const chart = unitPlot("precision", "Recall", "Precision", [
    { label: "Recall", value: shown((index, drawn) => percent(drawn.data[0][index])) },
    line("Precision", "accent", 2.25, { value: shown((index, drawn) => percent(drawn.data[1][index])) }),
    line("Cut-off", "amber", 1, { points: dots("amber", 9), value: shown((index) => cutoffText(rows[index][0])) }),
  ]);
  return ({ curve, cutoffs, cutoff, catchable }) => {
    const marked = cutoffs.find(([at, flagged]) => flagged && at === (cutoff ?? 0.5));
    rows = [...curve, ...(marked ? [marked] : [])].sort((a, b) => a[1] - b[1]);
    resting = Math.max(rows.indexOf(marked), 0);
    const precision = rows.map(([, flagged, caught]) => caught / flagged);
    const mark = precision.map((share, index) => (index === resting ? share : null));
    chart.setData([rows.map(([, , caught]) => caught / catchable), precision, mark]);
  };
}

function reliabilityPlot() {
  let events = [];
  const value = (_, share) => percent(share);
  const chart = unitPlot("reliability", "Predicted probability", "Came true", [
    { label: "Predicted", value },
    line("True", "teal", 2, { value, points: dots("teal", 6) }),
    line("Events", "grey", 1.25, { dash: DASHED, spanGaps: true, class: "unmarked", value: (_, share, series, index) => tally(events[index]) }),
  ]);
  return ({ reliability }) => {
    const [predicted, observed, counts] = columns([[0, null], ...reliability, [1, null]], 3);
    events = counts;
    chart.setData([predicted, observed, predicted]);
  };
}

function cutoffTable({ class: subject, cutoffs, cutoff, events, catchable }) {
  const rows = cutoffs.map(([at, flagged, caught]) => [
    element("span", { className: at === cutoff ? "in-use" : "" }, cutoffText(at)),
    tally(flagged), flaggedShare(flagged / events), tally(caught), percent(ratio(caught, flagged)), percent(caught / catchable),
  ]);
  const counted = subject == null ? ["Answered", "Share", "Right"] : ["Flagged", "Share", "Caught"];
  const among = subject == null
    ? `Of ${whole(events)} scored answers, those at least this likely.`
    : `Of ${whole(events)} scored events, ${whole(catchable)} were ${subject}.`;
  return [table(["Cut-off", ...counted, "Precision", "Recall"], rows), note(cutoff == null ? among : `${among} Verdicts now use the marked cut-off.`)];
}

const showPrecisionRecall = precisionRecallPlot();
const showReliability = reliabilityPlot();

function showDecisions(decisions) {
  for (const section of document.querySelectorAll("section.decision")) {
    section.hidden = !decisions;
    update(section.querySelector("h2 small"), [new Text(`of ${decisions?.class ?? "the predicted class"}`)]);
  }
  if (!decisions) return;
  showPrecisionRecall(decisions);
  showReliability(decisions);
  update(byId("cutoffs"), cutoffTable(decisions));
}

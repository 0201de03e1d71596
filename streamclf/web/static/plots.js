"use strict";
// The line charts, on uPlot.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const columns = (rows, count) => Array.from({ length: count }, (_, i) => rows.map((row) => row[i]));
const line = (label, tone, width, options) => ({ label, width, stroke: () => colour(tone), points: { show: false }, ...options });
const DASHED = [4, 3];

function axis(options) {
  const grid = { stroke: () => colour("line"), width: 1 };
  const font = `11px ${getComputedStyle(document.body).fontFamily}`;
  return { stroke: () => colour("soft"), font, labelFont: font, labelSize: 16, grid, ticks: { show: false }, ...options };
}

// Ticks are whole numbers, and are shortened only if that rounds none, so no two read the same.
const countAxis = (options) => axis({
  incrs: Array.from({ length: 15 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat(),
  values: (_, ticks) => ticks.map(ticks.every((tick) => +tick.toPrecision(3) === tick) ? brief : whole),
  ...options,
});
const shareAxis = (options) => axis({ values: (_, ticks) => ticks.map((tick) => `${+(100 * tick).toFixed(1)}%`), ...options });

function plot(id, height, options) {
  const holder = byId(id);
  holder.append(element("div")); // A panel with nothing in it is hidden, and so has no width.
  const size = () => ({ width: holder.clientWidth, height });
  const chart = new uPlot({ ...size(), ...options }, options.series.map(() => []), holder);
  new ResizeObserver(() => chart.setSize(size())).observe(holder);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw());
  return chart;
}

function setDataKeepingZoom(chart, data) {
  const { min, max } = chart.scales.x;
  const zoomed = min > chart.data[0][0] || max < chart.data[0].at(-1);
  chart.setData(data);
  if (zoomed) chart.setScale("x", { min, max });
}

function drawDrifts(chart, drifts) {
  const { ctx, bbox } = chart;
  const size = 4 * uPlot.pxRatio;
  ctx.save();
  ctx.fillStyle = colour("red");
  for (const scored of drifts) {
    const x = chart.valToPos(scored, "x", true);
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.globalAlpha = 0.15;
    ctx.fillRect(x, bbox.top, uPlot.pxRatio, bbox.height);
    ctx.globalAlpha = 1;
    ctx.fill(new Path2D(`M${x - size} ${bbox.top - 1.6 * size}h${2 * size}L${x} ${bbox.top}z`));
  }
  ctx.restore();
}

function accuracyPlot() {
  let marks = [];
  let count; // Only model auto looks for drifts.
  // With the pointer elsewhere, the legend shows the latest point.
  const shown = (as) => (chart, value, series, index) => as(index == null ? chart.data[series].at(-1) : value);
  const value = shown(percent);
  const chart = plot("accuracy", 300, {
    scales: { x: { time: false }, y: { range: (_, low) => [Math.max(0, Math.floor(10 * low - 0.1) / 10), 1] } },
    axes: [countAxis({ size: 28, space: 70, grid: { show: false } }), shareAxis({ size: 44 })],
    series: [
      { label: "Scored", value: shown(whole) },
      line("Lifetime", "teal", 1.5, { value }),
      line("Recent", "accent", 2.25, { value, points: { show: (drawn) => drawn.data[0].length === 1 } }),
      line("Majority", "grey", 1.25, { value, dash: DASHED }),
      line("No change", "amber", 1.25, { value, dash: DASHED }),
      line("Drifts", "red", 1, { value: () => whole(count) }),
    ],
    hooks: { drawAxes: [(drawn) => drawDrifts(drawn, marks)] },
  });
  return ({ history = [], drifts = [], metrics }) => {
    [marks, count] = [drifts, metrics?.drift?.count];
    setDataKeepingZoom(chart, [...columns(history, 5), history.map(() => null)]);
  };
}

function timePlot(id, tone, column) {
  const chart = plot(id, 140, {
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - 10), last] },
      y: { range: (_, low, high) => [0, Math.max(10, 1.15 * high)] },
    },
    axes: [
      axis({ size: 28, space: 90, incrs: [1, 2, 5, 10, 15, 30, 60, 120, 300, 900, 3600, 21600], grid: { show: false }, values: (_, ticks) => ticks.map(clock) }),
      countAxis({ size: 44 }),
    ],
    series: [{}, line("", tone, 2, { fill: () => `${colour(tone)}22` })],
  });
  return (samples) => chart.setData([samples.map(([time]) => time), samples.map((row) => row[column])]);
}

"use strict";
// The line charts, on uPlot.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const columns = (rows, count) => Array.from({ length: count }, (_, i) => rows.map((row) => row[i]));

function axis(options) {
  const line = { stroke: () => colour("line"), width: 1 };
  const font = `11px ${getComputedStyle(document.body).fontFamily}`;
  return { stroke: () => colour("soft"), font, grid: line, ticks: { show: false }, ...options };
}

function plot(id, height, options) {
  const holder = byId(id);
  holder.append(element("div")); // A panel with nothing in it is hidden, and so has no width.
  const size = () => ({ width: holder.clientWidth, height });
  const chart = new uPlot({ ...size(), ...options }, options.series.map(() => []), holder);
  new ResizeObserver(() => chart.setSize(size())).observe(holder);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw());
  return chart;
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
  let drifts; // Only model auto looks for them.
  // With the pointer elsewhere, the legend shows the latest point.
  const shown = (as) => (chart, value, series, index) => as(index == null ? chart.data[series].at(-1) : value);
  const line = (label, tone, width, dash) =>
    ({ label, width, dash, stroke: () => colour(tone), value: shown(percent), points: { show: false } });
  const chart = plot("accuracy", 258, {
    scales: { x: { time: false }, y: { range: (_, low) => [Math.max(0, Math.floor(10 * low - 0.1) / 10), 1] } },
    axes: [
      axis({ size: 28, grid: { show: false }, values: (_, ticks) => ticks.map(brief) }),
      axis({ size: 44, values: (_, ticks) => ticks.map((tick) => `${+(100 * tick).toFixed(1)}%`) }),
    ],
    series: [
      { label: "Scored", value: shown(whole) },
      line("Lifetime", "teal", 1.5),
      line("Recent", "accent", 2.25),
      line("Majority", "grey", 1.25, [4, 3]),
      line("No change", "amber", 1.25, [4, 3]),
      { ...line("Drifts", "red", 1), value: () => whole(drifts?.length) },
    ],
    hooks: { drawAxes: [(drawn) => drawDrifts(drawn, drifts ?? [])] },
  });
  return (history, marks) => {
    drifts = marks;
    chart.setData([...columns(history, 5), history.map(() => null)]);
  };
}

function timePlot(id, tone, column) {
  const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");
  const chart = plot(id, 140, {
    legend: { show: false },
    cursor: { show: false },
    scales: { y: { range: (_, low, high) => [0, Math.max(10, 1.15 * high)] } },
    axes: [
      axis({ size: 28, space: 90, grid: { show: false }, values: (_, ticks) => ticks.map(clock) }),
      axis({ size: 44, values: (_, ticks) => ticks.map(brief) }),
    ],
    series: [{}, { width: 2, stroke: () => colour(tone), fill: () => `${colour(tone)}22`, points: { show: false } }],
  });
  return (samples) => chart.setData([samples.map(([time]) => time), samples.map((row) => row[column])]);
}

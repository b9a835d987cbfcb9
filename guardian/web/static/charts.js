// Draws each .chart with uPlot, when it scrolls into view.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const number = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 4, notation: "compact" }).format;
const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const day = { month: "short", day: "numeric" };
const date = (seconds, form) => new Date(seconds * 1000).toLocaleString(undefined, form);

function plot(box, options, data, labelX, labelY) {
  const axis = { stroke: () => colour("muted"), font: "11px system-ui", ticks: { show: false } };
  const axes = [
    { ...axis, size: 24, space: 64, grid: { show: false }, values: (_, ticks) => ticks.map(labelX) },
    { ...axis, size: 52, space: 26, grid: { stroke: () => colour("line"), width: 1 }, values: (_, ticks) => ticks.map(labelY) },
  ];
  const size = () => ({ width: box.clientWidth, height: box.clientHeight });
  const cursor = { y: false, drag: { x: false } };
  const chart = new uPlot({ ...size(), axes, cursor, legend: { show: false }, padding: [8, 16, 0, 0], ...options }, data, box);
  new ResizeObserver(() => chart.setSize(size())).observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw(false));
}

function drawMarks(chart, { thresholds, changes }) {
  const { ctx, bbox } = chart;
  const px = uPlot.pxRatio;
  ctx.save();
  ctx.lineWidth = px;
  ctx.font = `${10 * px}px system-ui`;
  ctx.textAlign = "left";
  for (const { kind, value } of thresholds) {
    const y = chart.valToPos(value, "y", true);
    const isUnder = kind === "below" || (kind === "clear" && thresholds.some((each) => each.kind === "above"));
    ctx.strokeStyle = ctx.fillStyle = colour(kind === "clear" ? "muted" : "bad");
    ctx.setLineDash([4 * px, 4 * px]);
    ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
    ctx.textBaseline = isUnder ? "top" : "bottom";
    ctx.fillText(`${kind} ${value}`, bbox.left + 4 * px, y + (isUnder ? 3 : -2) * px);
  }
  ctx.setLineDash([px, 3 * px]);
  ctx.strokeStyle = ctx.fillStyle = colour("mark");
  for (const { at } of changes) {
    const x = chart.valToPos(at, "x", true);
    ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
    ctx.fill(new Path2D(`M${x} ${bbox.top}l${-4 * px} ${-7 * px}h${8 * px}z`));
  }
  ctx.restore();
}

function describeCursor(chart, changes, unit) {
  const { idx, left } = chart.cursor;
  if (idx == null) return "";
  const change = changes.find(({ at }) => Math.abs(chart.valToPos(at, "x") - left) < 6);
  if (change) return `${date(change.at, { ...day, ...clock })}: ${change.text}`;
  const [at, high, low] = chart.data.map((column) => column[idx]);
  if (high === null) return "no reading";
  return `${date(at, { ...day, ...clock })}: ${[...new Set([low, high].map(number))].join(" to ")} ${unit}`;
}

async function drawReading(box) {
  const caption = box.nextElementSibling;
  const reply = await fetch(box.dataset.url).catch(() => null);
  if (!reply?.ok) return (caption.textContent = "The chart could not be loaded.");
  const view = await reply.json();
  const rows = view.points.flatMap((point, n) =>
    n && point[0] - view.points[n - 1][0] > view.gap ? [[point[0] - 1, null, null], point] : [point]);
  const limits = view.thresholds.map((each) => each.value);
  const range = (_, low, high) => {
    const all = [low, high, ...limits].filter((each) => each !== null);
    return all.length ? uPlot.rangeNum(Math.min(...all), Math.max(...all), 0.15, true) : [0, 1];
  };
  // A point with no neighbour has no line, so it gets a dot, as does the newest.
  const dots = () => [...rows.keys()].filter((n) =>
    rows[n][1] !== null && rows[n + 1]?.[1] == null && (n === rows.length - 1 || rows[n - 1]?.[1] == null));
  const stroke = () => colour("accent");
  const options = {
    scales: { x: { range: [view.from, view.to] }, y: { range } },
    series: [{}, { stroke, width: 1.5, points: { show: false, filter: dots, fill: stroke, size: 6 } }, { stroke, width: 0.5, points: { show: false } }],
    bands: [{ series: [1, 2], fill: () => `${colour("accent")}40` }],
    hooks: {
      draw: [(chart) => drawMarks(chart, view)],
      setCursor: [(chart) => (caption.textContent = describeCursor(chart, view.changes, box.dataset.unit))],
    },
  };
  const form = view.to - view.from > 2 * 86400 ? day : clock;
  plot(box, options, [0, 2, 1].map((n) => rows.map((row) => row[n])), (at) => date(at, form), number);
}

function drawSpend(box) {
  const days = JSON.parse(box.dataset.dates).map((each) => new Date(`${each}T00:00`) / 1000);
  const rows = JSON.parse(box.dataset.usd).map((usd, n) => [days[n], usd]).sort((a, b) => a[0] - b[0]);
  const options = {
    scales: { x: { range: [days[0] - 29.5 * 86400, days[0] + 43200] }, y: { range: (_, low, high) => [0, high * 1.1 || 1] } },
    series: [{}, { fill: () => colour("accent"), points: { show: false }, paths: uPlot.paths.bars({ size: [0.7, box.clientWidth / 45], radius: 0.15 }) }],
  };
  plot(box, options, [0, 1].map((n) => rows.map((row) => row[n])), (at) => date(at, day), (usd) => `$${number(usd)}`);
}

const watcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((each) => each.isIntersecting)) {
    watcher.unobserve(target);
    (target.dataset.url ? drawReading : drawSpend)(target);
  }
}, { rootMargin: "400px" });
document.querySelectorAll(".chart").forEach((box) => watcher.observe(box));

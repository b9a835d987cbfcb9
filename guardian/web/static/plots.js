// What a chart shows: uPlot's options and data, a summary, and the words for the place under the cursor.

import { clock, day, moment, number, shortDay } from "./words.js";

const DAY = 86400;
const NEAR = 6; // pixels
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function frame(labelY, moreY = {}) {
  const axis = { stroke: () => colour("muted"), font: "11px system-ui", ticks: { show: false } };
  const labelX = (at, step) => (step >= DAY || clock(at) === "00:00" ? shortDay : clock)(at);
  const x = { size: 24, space: 64, grid: { show: false }, values: (_, ticks, n, space, step) => ticks.map((at) => labelX(at, step)) };
  const y = {
    space: 26,
    size: (_, labels) => 12 + 7 * Math.max(2, ...(labels ?? []).map((each) => each.length)),
    grid: { stroke: () => colour("line"), width: 1 },
    values: (_, ticks) => ticks.map(labelY),
  };
  const axes = [{ ...axis, ...x }, { ...axis, ...y, ...moreY }];
  return { axes, cursor: { y: false, drag: { x: false } }, legend: { show: false }, padding: [10, 18, 0, 0] };
}

function shadeUnknown(plot, { blind }) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.fillStyle = `${colour("muted")}30`;
  for (const span of blind) {
    const [left, right] = span.map((at) => plot.valToPos(at, "x", true));
    ctx.fillRect(left, bbox.top, Math.max(right - left, 1), bbox.height);
  }
  ctx.restore();
}

function drawMarks(plot, { thresholds, changes }) {
  const { ctx, bbox } = plot;
  const px = uPlot.pxRatio;
  const written = [];
  ctx.save();
  ctx.lineWidth = px;
  ctx.font = `${10 * px}px system-ui`;
  ctx.textAlign = "left";
  ctx.textBaseline = "middle";
  for (const { kind, value } of thresholds) {
    const y = plot.valToPos(value, "y", true);
    const isUnder = kind === "below" || (kind === "clear" && thresholds.some((each) => each.kind === "above"));
    const textY = y + (isUnder ? 8 : -7) * px;
    ctx.strokeStyle = ctx.fillStyle = colour(kind === "clear" ? "muted" : "bad");
    ctx.setLineDash([4 * px, 4 * px]);
    ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
    if (written.some((other) => Math.abs(other - textY) < 11 * px)) continue;
    written.push(textY);
    ctx.fillText(`${kind} ${value}`, bbox.left + 4 * px, textY);
  }
  ctx.setLineDash([px, 3 * px]);
  ctx.strokeStyle = ctx.fillStyle = colour("mark");
  for (const x of changes.map(({ at }) => plot.valToPos(at, "x", true)).filter((x) => x >= bbox.left)) {
    ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
    ctx.fill(new Path2D(`M${x} ${bbox.top}l${-4 * px} ${-7 * px}h${8 * px}z`));
  }
  ctx.restore();
}

function range(view, low, high) {
  const ends = [low, high].map((value) => view.words?.[value] ?? number(value));
  return `${[...new Set(ends)].join(view.words ? " and " : " to ")} ${view.unit}`.trim();
}

function describePoint(view, n) {
  const [at, low, high] = view.points[n];
  let when = view.step > 60 ? `${moment(at)} to ${clock(at + view.step)}` : moment(at);
  if (view.step === DAY) when = day(at);
  if (view.is_current && n === view.points.length - 1) when = moment(at);
  return `${when}: ${range(view, low, high)}`;
}

function describeReading(view, plot) {
  const { idx, left } = plot.cursor;
  const isNear = (at) => Math.abs(plot.valToPos(at, "x") - left) < NEAR;
  const at = plot.posToVal(left, "x");
  const [nearest, low] = view.points[idx];
  // Beside a point, the line is there only if it goes on to a neighbour on that side.
  const isOnLine = low !== null && (isNear(nearest) || view.points[idx + (at < nearest ? -1 : 1)]?.[1] != null);
  const said = isOnLine ? describePoint(view, idx) : `${(view.step === DAY ? day : moment)(at)}: no reading`;
  const change = view.changes.find((each) => isNear(each.at));
  return change ? `${said}\n${moment(change.at)}: ${change.text}` : said;
}

export function readingPlot(view) {
  const rows = view.points;
  const known = rows.filter((row) => row[1] !== null);
  const limits = view.thresholds.map((each) => each.value);
  const levels = (_, low, high) => {
    const all = [low, high, ...limits].filter((each) => each !== null);
    return all.length ? uPlot.rangeNum(Math.min(...all), Math.max(...all), 0.15, true) : [0, 1];
  };
  // A point with no neighbour has no line, so it gets a dot, as does the newest.
  const dots = () => [...rows.keys()].filter((n) =>
    rows[n][1] !== null && rows[n + 1]?.[1] == null && (n === rows.length - 1 || rows[n - 1]?.[1] == null));
  const stroke = () => colour("accent");
  const line = { stroke, paths: view.words ? uPlot.paths.stepped({ align: 1 }) : uPlot.paths.linear() };
  const points = { show: false, filter: dots, fill: stroke, size: 5 };
  const options = {
    ...(view.words ? frame((value) => view.words[value], { splits: [0, 1] }) : frame((value) => number(value, 8))),
    scales: { x: { range: [Math.min(view.from, rows[0]?.[0] ?? Infinity), view.to] }, y: { range: view.words ? [-0.2, 1.2] : levels } },
    series: [{}, { ...line, width: 1.5, points }, { ...line, width: 1, points }],
    bands: [{ series: [1, 2], fill: () => `${colour("accent")}40` }],
    hooks: { drawClear: [(plot) => shadeUnknown(plot, view)], draw: [(plot) => drawMarks(plot, view)] },
  };
  const ends = [Math.min(...known.map((row) => row[1])), Math.max(...known.map((row) => row[2]))];
  return {
    options,
    data: [0, 2, 1].map((n) => rows.map((row) => row[n])),
    summary: known.length ? range(view, ...ends) : "No reading in this time.",
    describe: (plot) => describeReading(view, plot),
  };
}

export function spendPlot({ to, dates, usd }) {
  const midnight = (date) => new Date(`${date}T00:00`) / 1000;
  const spent = new Map(dates.map((date, n) => [midnight(date), usd[n]]));
  const days = Array.from({ length: 30 }, (_, n) => {
    const date = new Date(`${to}T00:00`);
    return date.setDate(date.getDate() - 29 + n) / 1000;
  });
  const amounts = days.map((at) => spent.get(at) ?? 0);
  const dollars = (value) => `$${number(value, 6)}`;
  const options = {
    ...frame(dollars),
    scales: { x: { range: [days[0] - DAY / 2, days[29] + DAY / 2] }, y: { range: (_, low, high) => [0, high * 1.1 || 1] } },
    series: [{}, { fill: () => colour("accent"), points: { show: false }, paths: uPlot.paths.bars({ size: [0.7], radius: 0.15 }) }],
  };
  return { options, data: [days, amounts], summary: "", describe: ({ cursor: { idx } }) => `${day(days[idx])}: ${dollars(amounts[idx])}` };
}

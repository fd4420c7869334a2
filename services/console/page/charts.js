// The last two minutes of throughput and lag. The console keeps no history, so it starts when the page opens.

import { el, show } from "./dom.js";
import { compact, count, duration } from "./format.js";

const WINDOW_SECONDS = 120;
const SHORTEST_WINDOW_SECONDS = 30;
/** Checkpoints move about once a second, so a rate over less than a few would flicker. */
const RATE_SECONDS = 4.5;
const COLOURS = 6;
const RATE_SCALES = [1, 2, 3, 4, 5, 6, 7, 8].flatMap((power) => [1, 2, 4, 6].map((step) => step * 10 ** power));
const LAG_SCALES = [1, 2, 4, 6, 10, 20, 30, 60, 120, 240, 600, 1800, 3600, 7200, 14400, 43200, 86400];

let samples = [];

/** The class that gives the nth projection, or series, its colour. */
export const colour = (index) => `series-${index % COLOURS}`;

/** Notes a status, and returns the events a second that are stored, published and applied. */
export function record(status) {
  const at = performance.now() / 1000;
  const slowest = (positions) => (positions.length ? Math.min(...positions) : undefined);
  const positions = {
    stored: status.position,
    published: slowest(Object.values(status.relay?.positions ?? {})),
    applied: slowest(status.projections.map((each) => each.position)),
  };
  const earlier = samples.find((sample) => at - sample.at > RATE_SECONDS / 2 && at - sample.at < RATE_SECONDS);
  const rate = (name) => Math.max(0, positions[name] - earlier?.positions[name]) / (at - earlier?.at);
  const rates = Object.fromEntries(Object.keys(positions).map((name) => [name, rate(name)]));
  const lags = new Map(status.projections.map((each) => [each.name, each.lagSeconds]));
  samples = [...samples.filter((sample) => at - sample.at < WINDOW_SECONDS), { at, positions, rates, lags }];
  return rates;
}

export function showCharts(status) {
  const flows = [["stored", "stored"], status.relay && ["published", "published"], ["applied", "applied by all"]];
  const throughput = flows.filter(Boolean).map(([key, name]) => ({ name, read: (sample) => sample.rates[key] }));
  const lag = status.projections.map(({ name }) => ({ name, read: (sample) => sample.lags.get(name) }));
  show(
    "charts",
    chart("Throughput", "events a second", throughput, { scales: RATE_SCALES, tick: compact, label: count }),
    chart("Lag", "age of the oldest unapplied event", lag, { scales: LAG_SCALES, tick: duration, label: duration }),
  );
}

function chart(title, unit, series, { scales, tick, label }) {
  const highest = Math.max(0, ...series.flatMap(({ read }) => samples.map(read)).filter(Number.isFinite));
  const top = scales.find((scale) => scale >= highest) ?? highest;
  const latest = samples.at(-1);
  const span = Math.max(SHORTEST_WINDOW_SECONDS, latest.at - samples[0].at);
  const lines = series.map(({ read }, index) => line(runs(read, top, span), colour(index)));
  const legend = series.map(({ name, read }, index) =>
    el(`li.${colour(index)}`, name, el("b", Number.isFinite(read(latest)) ? label(read(latest)) : "…")),
  );
  return el(
    "section.card.chart",
    { "aria-label": title },
    el("div.heading", el("h2", title), el("span.muted", unit)),
    el(
      "div.plot",
      el("div.values", [tick(top), tick(top / 2), "0"].map((text) => el("span", text))),
      el(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
        el("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        lines.reverse(),
      ),
      el("div.times", el("span", `${count(span)} s ago`), el("span", "now")),
    ),
    el("ul.legend", legend),
  );
}

/** Unbroken runs of points. An outage, or a time that the page was hidden, is left as a gap. */
function runs(read, top, span) {
  const all = [];
  let previous = -Infinity;
  for (const sample of samples.filter((each) => Number.isFinite(read(each)))) {
    if (sample.at - previous > RATE_SECONDS) all.push([]);
    const point = [100 - (100 * (samples.at(-1).at - sample.at)) / span, 100 - (100 * read(sample)) / top];
    all.at(-1).push(point.map((coordinate) => coordinate.toFixed(2)));
    previous = sample.at;
  }
  return all;
}

function line(allRuns, seriesClass) {
  const stroke = (run) => `M${run.join("L")}`;
  return [
    el(`path.line.${seriesClass}`, { d: allRuns.map(stroke).join("") }),
    el(`path.area.${seriesClass}`, { d: allRuns.map((run) => `${stroke(run)}V100H${run[0][0]}Z`).join("") }),
  ];
}

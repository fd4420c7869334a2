// The diagram: the store, the relay, Kafka, and a branch for each projection. Wires move while events do.

import { colour } from "./charts.js";
import { el, pill, show } from "./dom.js";
import { compact, count, duration } from "./format.js";
import { statePill } from "./projections.js";

export function showPipeline(status, rates) {
  const { relay, projections } = status;
  const [storing, publishing] = [rates.stored > 0, rates.published > 0];
  const usesRelay = (each) => Boolean(relay) && each.fromKafka;
  const leaves = (wanted, fed) =>
    projections.filter(wanted).map((each) => leaf(each, projections.indexOf(each), fed));
  const throughKafka = relay && [
    wire(storing),
    relayNode(relay),
    wire(publishing),
    kafkaNode(projections, rates),
    fan(leaves(usesRelay, publishing), publishing),
  ];
  const branches = [throughKafka, ...leaves((each) => !usesRelay(each), storing)].filter(Boolean);
  show(
    "pipeline",
    el("div.chain", storeNode(status, rates), fan(branches, storing)),
    relay?.troubles.map((trouble) => el("p.note.warn", `The relay is waiting: ${trouble}`)),
  );
}

const wire = (flowing) => el(`span.wire.${flowing ? "flowing" : ""}`);
const perSecond = (rate) => `${Number.isFinite(rate) ? count(rate) : "…"} a second`;

function fan(branches, flowing) {
  if (branches.length < 2) return branches;
  return [wire(flowing), el("div.fork", branches.map((branch) => el("div.chain", branch)))];
}

function node(title, badge, figure, unit, detail) {
  return el(
    "div.node",
    el("div.heading", el("h3", title), badge),
    el("p.figure", count(figure), " ", el("small", unit)),
    el("p.muted", detail),
  );
}

function storeNode(status, rates) {
  const badge = status.rolledBack && pill("bad", "rolled back");
  return node("Event store", badge, status.position, "events", `Storing ${perSecond(rates.stored)}`);
}

function relayNode({ running, troubles, lagEvents, lagSeconds }) {
  const badge = !running ? pill("bad", "stopped") : troubles.length ? pill("warn", "waiting") : pill("good", "running");
  return node("Relay", badge, lagEvents, "to publish", lagEvents ? `Behind by ${duration(lagSeconds)}` : "Up to date");
}

function kafkaNode(projections, rates) {
  const unread = projections.map((each) => each.partitions.reduce((sum, { lagEvents }) => sum + lagEvents, 0));
  return node("Kafka", null, Math.max(0, ...unread), "to consume", `Taking ${perSecond(rates.published)}`);
}

function leaf(projection, index, fed) {
  const { name, state, filling, lagEvents } = projection;
  return [
    wire(fed && state === "following"),
    el(
      `div.node.leaf.${colour(index)}`,
      el("h3.swatch", { title: name }, name),
      el("span.muted", lagEvents ? `${compact(lagEvents)} behind` : !filling && "current"),
      statePill(projection),
    ),
  ];
}

// A row for each projection and reaction: its state, lag, troubles, rebuild and operations.

import { colour } from "./charts.js";
import { el, pill, show } from "./dom.js";
import { differences, rowsDiffer, taskBoxes } from "./findings.js";
import { compact, count, duration, some } from "./format.js";
import { operationButton, rebuildAllButton, writerButton } from "./operations.js";

const TONES = { following: "good", refilling: "busy", paused: "warn", halted: "bad", stopped: "bad" };
const REMEDIES = {
  halted: "It parked too many streams, or the store was rolled back. Deal with the cause, then resume it.",
  stopped: "No process of this version is running.",
};
const PHASES = {
  filling: ["busy", "is being filled"],
  verifying: ["busy", "is being verified"],
  switching: ["busy", "is catching up to switch"],
  held: ["warn", "is held"],
  failed: ["bad", "is wrong"],
  halted: ["bad", "parked too many streams"],
};

/** One that follows but cannot reach a server is not shown as well. */
export const statePill = ({ state, troubles }) =>
  state === "following" && troubles.length ? pill("warn", "waiting") : pill(TONES[state], state);

export const needsAttention = ({ state, troubles, parked, rebuild }) =>
  !["following", "refilling"].includes(state) ||
  troubles.length > 0 ||
  parked > 0 ||
  (rebuild != null && PHASES[rebuild.phase][0] !== "busy");

export function showProjections({ projections }) {
  const none = el("p.card.empty", "No projection is registered yet. One appears here when it first runs.");
  show(
    "projections",
    el("div.heading", el("h2", "Projections"), projections.length > 0 && rebuildAllButton()),
    projections.length ? el("ul.card.list", projections.map(row)) : none,
  );
}

function row(projection, index) {
  const { name, state, lagEvents, lagSeconds, parked, troubles, partitions } = projection;
  const figure = (label, value) => el("div", el("dt", label), el("dd", value));
  return el(
    `li.projection.${colour(index)}`,
    { "data-key": name, "aria-label": name },
    el("div", el("div.row", el("h3.swatch", name), statePill(projection)), el("p.muted", describe(projection))),
    el(
      "dl.figures",
      figure("Lag", duration(lagSeconds)),
      figure("Events behind", lagEvents < 1e6 ? count(lagEvents) : compact(lagEvents)),
      figure("Parked", parked ? el("a", { href: "#parked" }, count(parked)) : "0"),
      partitions.length > 0 && figure("By partition", partitionBars(partitions)),
    ),
    el("div.row.actions", buttons(projection)),
    REMEDIES[state] && el("p.note.bad", REMEDIES[state]),
    troubles.map((trouble) => el("p.note.warn", trouble)),
    projection.rebuild && rebuildBox(projection),
    taskBoxes(projection, writerButton),
  );
}

function describe({ reaction, category, fromKafka, version, generation }) {
  const source = `${category} events from ${fromKafka ? "Kafka" : "the store"}`;
  return reaction ? `reacts to ${source}` : `${source} · v${version} · generation ${generation}`;
}

function partitionBars(partitions) {
  const highest = Math.max(1, ...partitions.map(({ lagEvents }) => lagEvents));
  const bars = partitions.map(({ lane, partition, lagEvents }, index) => {
    const height = 1 + (9 * lagEvents) / highest;
    const title = el("title", `${lane} lane, partition ${partition}: ${some(lagEvents, "event")}`);
    return el(lagEvents ? "rect.behind" : "rect", { x: index, y: 10 - height, width: 0.7, height }, title);
  });
  return el("svg.bars", { viewBox: `0 0 ${partitions.length} 10`, preserveAspectRatio: "none" }, bars);
}

function rebuildBox({ name, generation: serving, version: servingVersion, rebuild }) {
  const { generation, version, phase, done, total, secondsLeft, attended, report } = rebuild;
  const [tone, doing] = PHASES[phase];
  const isCandidate = generation !== serving;
  const left = secondsLeft == null ? "" : `, about ${duration(secondsLeft)} left`;
  const rows = rowsDiffer(report?.count ?? 0);
  return el(
    `div.note.${tone}`,
    { "data-key": "rebuild" },
    el(
      "div.heading",
      el("b", `Generation ${generation}${version === servingVersion ? "" : `, of version ${version},`} ${doing}`),
      el(
        "div.row",
        phase === "held" && operationButton("promote", name, { primary: true }),
        isCandidate && version === servingVersion && operationButton("cancelRebuild", name),
      ),
    ),
    ["filling", "verifying"].includes(phase) && [
      el("progress", { value: done, max: Math.max(total, 1), "aria-label": "Rebuild progress" }),
      el("p", `${count(done)} of ${some(total, "event")}${left}`),
    ],
    phase === "held" && [el("p", `${rows} from the serving generation.`), differences(report, "New", "Serving")],
    phase === "failed" && [
      el("p", `${rows} between two folds of the same events. Is the projection pure?`),
      differences(report, "Second fold", "First fold"),
    ],
    !attended && el("p", "No process is working on it."),
  );
}

function buttons({ name, state, reaction, inPlace, earlierGeneration, rebuild }) {
  const resumable = state === "paused" || state === "halted";
  const mayRebuild = !reaction && state !== "paused" && (!rebuild || rebuild.phase === "failed");
  const offered = {
    verify: !reaction,
    repair: !reaction,
    rebuild: mayRebuild,
    hold: mayRebuild && !inPlace,
    rollback: mayRebuild && !inPlace && earlierGeneration != null,
  };
  return [
    operationButton(resumable ? "resume" : "pause", name, { primary: resumable }),
    Object.keys(offered).map((operation) => offered[operation] && operationButton(operation, name)),
  ];
}

// Reads the status once a second while the page is in view, and has each section show it.

import { get } from "./api.js";
import { record, showCharts } from "./charts.js";
import { el, pill, show } from "./dom.js";
import { refreshTasks } from "./findings.js";
import { duration } from "./format.js";
import { isReadOnly, rebuildAllButton } from "./operations.js";
import { refreshParked } from "./parked.js";
import { showPipeline } from "./pipeline.js";
import { needsAttention, showProjections } from "./projections.js";
import { refreshTrace } from "./trace.js";

const INTERVAL_MS = 1000;
/** Checkpoints trail the truth by about a second, so less lag than this is no news. */
const NOTABLE_LAG_SECONDS = 5;

async function refresh() {
  const readOnly = await isReadOnly();
  // Before the status, so that a finished task is shown with its effect.
  await refreshTasks();
  const status = await get("status");
  const rolledBack = "The event store has lost events that were applied. Everything is halted until all is rebuilt.";
  show("summary", readOnly && pill("quiet", "Read only"), summary(status));
  show("alarm", status.rolledBack && el("div.note.bad.heading", el("b", rolledBack), rebuildAllButton(true)));
  showPipeline(status, record(status));
  showCharts(status);
  showProjections(status);
  await Promise.all([refreshParked(status), refreshTrace(status)]);
}

function summary({ relay, projections }) {
  const unwell = projections.filter(needsAttention).map(({ name }) => name);
  if (relay && (!relay.running || relay.troubles.length)) unwell.unshift("the relay");
  const lag = Math.max(0, ...projections.map(({ lagSeconds }) => lagSeconds));
  if (unwell.length) return pill("warn", `Needs attention: ${unwell.join(", ")}`);
  if (projections.some(({ filling }) => filling)) return pill("busy", "Refilling");
  if (lag > NOTABLE_LAG_SECONDS) return pill("busy", `Behind by ${duration(lag)}`);
  return projections.length ? pill("good", "All is well") : pill("quiet", "No projections");
}

function showOutage(error) {
  show("summary", pill("bad", "No status"));
  show("alarm", el("p.note.bad", el("b", error.message), ". What shows below is out of date. Trying again."));
}

/** Resolves after the interval, or sooner once a section says that the page is stale. */
function nextTurn() {
  return new Promise((resolve) => {
    addEventListener("stale", resolve, { signal: AbortSignal.timeout(INTERVAL_MS) });
    setTimeout(resolve, INTERVAL_MS);
  });
}

async function keepFresh() {
  for (;;) {
    const turn = nextTurn();
    if (!document.hidden) {
      const error = await refresh().catch((failure) => failure);
      document.getElementById("live").classList.toggle("outdated", Boolean(error));
      if (error) showOutage(error);
    }
    await turn;
  }
}

keepFresh();

// The streams that projections have stopped on, oldest first.

import { getEvents } from "./api.js";
import { el, show } from "./dom.js";
import { count, duration } from "./format.js";
import { operationButton } from "./operations.js";
import { traceLink } from "./trace.js";

const SHOWN = 50;

export async function refreshParked({ projections }) {
  // A rebuild may have parked streams of its own, which the status does not count.
  const worthAsking = projections.some((each) => each.parked || each.rebuild);
  const { total, parked } = worthAsking ? await getEvents(`parked?limit=${SHOWN}`, "parked") : { total: 0 };
  const retryAll = projections
    .filter((each) => each.parked > 1)
    .map(({ name }) => operationButton("retry", name, { label: `Retry all in ${name}` }));
  show(
    "parked",
    el("div.heading", el("h2", "Parked streams"), el("div.row", retryAll)),
    total ? el("ul.card.list", parked.map(row)) : el("p.card.empty", "Nothing is parked."),
    total > SHOWN && el("p.muted", `The oldest ${SHOWN} of ${count(total)}. `, el("code", "foldline parked"), " lists all."),
  );
}

function row({ projection, stream, version, type, data, reason, ageSeconds }) {
  return el(
    "li.stuck",
    { "data-key": `${projection} ${stream} ${version}` },
    el("div", el("h3", traceLink(stream)), el("p.muted", `in ${projection}, for ${duration(ageSeconds)}`)),
    el(
      "div",
      el("p.reason", el("span.version", version), reason),
      el("pre", `${type} ${data ? JSON.stringify(data) : "(too long to list)"}`),
    ),
    el("div.row", operationButton("retry", projection, { stream }), operationButton("skip", projection, { stream })),
  );
}

// One stream's events, each beside how far it has travelled. The stream is in the address, so a link can be shared.

import { getEvents } from "./api.js";
import { el, pill, show } from "./dom.js";
import { time } from "./format.js";
import { operationButton } from "./operations.js";

const TONES = { applied: "good", owed: "busy", parked: "bad", skipped: "warn", beforeStart: "quiet" };
/** A page of events can be large, so it is read again less often than the status. */
const REFRESH_MS = 3000;

const form = document.getElementById("trace-form");
let readAt = -Infinity;

const address = (stream, after) => `#${new URLSearchParams(after ? { stream, after } : { stream })}`;
const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const traceLink = (stream) => el("a", { href: address(stream) }, stream);

export async function refreshTrace(status) {
  const { stream, after = "0" } = chosen();
  if (!stream) {
    return show("trace", el("p.card.empty", "Name a stream to see its events, and what each projection made of them."));
  }
  if (performance.now() - readAt < REFRESH_MS) return;
  readAt = performance.now();
  const content = await getEvents(`trace?${new URLSearchParams({ stream, after })}`, "events").then(
    (page) => listing(stream, after, page, status),
    (error) => el("p.note.bad", error.message),
  );
  show("trace", content);
}

function listing(stream, after, { events, next }, status) {
  if (!events.length) return el("p.card.empty", `${stream} has no events${after === "0" ? "" : ` after ${after}`}.`);
  const refold = status.projections
    .filter(({ name, reaction }) => !reaction && Object.hasOwn(events[0].consumers, name))
    .map(({ name }) => operationButton("rebuildStream", name, { stream, label: `Fold again in ${name}` }));
  const pages = [
    after !== "0" && el("a", { href: address(stream) }, "First events"),
    next && el("a", { href: address(stream, next) }, "Later events"),
  ];
  return el(
    "ol.card.list",
    { "data-key": address(stream, after) },
    el("li.heading", el("h3", stream, " ", pill("quiet", `${events[0].lane} priority`)), el("div.row", refold)),
    events.map((event) => row(event, status.relay)),
    pages.some(Boolean) && el("li.row", pages),
  );
}

function row({ version, position, id, type, data, metadata, occurredAt, storedAt, publishedAt, consumers }, relay) {
  const step = (label, text) => [el("dt", label), el("dd", text)];
  const deliveries = Object.entries(consumers).map(([name, delivery]) =>
    pill(TONES[delivery], `${name}: ${delivery === "beforeStart" ? "before its start" : delivery}`),
  );
  return el(
    "li.event",
    el(
      "div",
      el("h3", el("span.version", version), type),
      el("pre", JSON.stringify(data, null, 2)),
      el("details", el("summary", "Id and metadata"), el("pre", JSON.stringify({ id, position, metadata }, null, 2))),
    ),
    el(
      "div",
      el("div.row", deliveries),
      el(
        "dl.journey",
        step("Occurred", `${time(occurredAt)} UTC`),
        step("Stored", `${time(storedAt)} UTC`),
        relay && step("In Kafka by", publishedAt ? `${time(publishedAt)} UTC` : "not yet"),
      ),
    ),
  );
}

function openChosen() {
  const { stream } = chosen();
  if (!stream) return;
  form.elements.stream.value = stream;
  dispatchEvent(new Event("stale"));
  document.getElementById("stream").scrollIntoView();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = address(form.elements.stream.value);
  dispatchEvent(new Event("stale"));
});
addEventListener("stale", () => (readAt = -Infinity));
addEventListener("hashchange", openChosen);
openChosen();

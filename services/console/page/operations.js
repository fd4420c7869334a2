// The buttons that change something: what each is called, whether it asks first, and what follows.

import { get, post } from "./api.js";
import { el, show } from "./dom.js";
import { follow } from "./findings.js";

/** A `warning` makes the page ask first. A `task` names work whose outcome shows on the projection's row. */
const OPERATIONS = {
  pause: { label: "Pause", warning: "It stops applying events until it is resumed, across restarts. Its lag will grow." },
  resume: { label: "Resume" },
  verify: { label: "Verify", task: "Verify" },
  repair: {
    label: "Repair",
    body: { operation: "verify", repair: true },
    task: "Repair",
    warning: "Every row that differs from a fold of the store is overwritten, added or deleted.",
  },
  rebuild: { label: "Rebuild", warning: "The whole store is folded again. The read model keeps serving meanwhile." },
  hold: {
    label: "Rebuild and hold",
    body: { operation: "rebuild", hold: true },
    warning: "The whole store is folded into a new generation, which is compared with this one and waits for you.",
  },
  cancelRebuild: { label: "Cancel rebuild", warning: "The new generation is thrown away. The serving one goes on." },
  promote: { label: "Promote", warning: "The new generation catches up, and readers switch to it." },
  rollback: { label: "Roll back", warning: "The earlier generation catches up, and readers switch back to it." },
  rebuildStream: { label: "Fold again", task: "Fold again" },
  retry: { label: "Retry", task: "Retry" },
  skip: {
    label: "Skip",
    task: "Skip",
    warning: "The event that it is parked on is passed over, now and in every later fold. This cannot be undone.",
  },
};

let mayWrite;

/** Whether the token may only read. */
export async function isReadOnly() {
  mayWrite ??= (await get("role")).mayWrite;
  return !mayWrite;
}

/** A button for one of the operations above, on a projection or on one of its streams. */
export function operationButton(operation, name, { stream, label, primary } = {}) {
  const known = OPERATIONS[operation];
  const perform = async () => {
    const subject = stream ? `${stream} in ${name}` : name;
    if (known.warning && !(await confirmed(`${known.label}: ${subject}`, known.warning, known.label))) return;
    const { request } = await post(`projections/${encodeURIComponent(name)}`, { operation, stream, ...known.body });
    if (known.task) follow({ id: request, name, operation, title: stream ? `${known.task}: ${stream}` : known.task });
    notify("good", `${known.label}: ${subject}`);
  };
  return writerButton(label ?? known.label, perform, primary);
}

export function rebuildAllButton(primary) {
  const perform = async () => {
    const warning = "The whole store is folded again for every projection. Reactions are not run again.";
    if (!(await confirmed("Rebuild every projection", warning, "Rebuild all"))) return;
    await post("rebuild-all", {});
    notify("good", "Rebuilding every projection");
  };
  return writerButton("Rebuild all", perform, primary);
}

/** A button that the read token cannot press. It shows why `perform` failed, and then has the page refreshed. */
export function writerButton(label, perform, primary) {
  const onclick = async () => {
    await perform().catch((error) => notify("bad", error.message));
    dispatchEvent(new Event("stale"));
  };
  const attributes = { onclick, "data-key": label, disabled: !mayWrite, title: !mayWrite && "This token may only read" };
  return el(primary ? "button.primary" : "button", attributes, label);
}

function confirmed(title, warning, label) {
  const dialog = document.getElementById("question");
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("p").textContent = warning;
  dialog.querySelector(".primary").textContent = label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

const NOTICE_MS = 3000;
let noticeTimer;

/** A failure stays until it is dismissed. */
function notify(tone, text) {
  const dismiss = () => show("notice");
  show("notice", el(`div.note.${tone}`, el("span", text), el("button", { onclick: dismiss }, "Dismiss")));
  clearTimeout(noticeTimer);
  if (tone === "good") noticeTimer = setTimeout(dismiss, NOTICE_MS);
}

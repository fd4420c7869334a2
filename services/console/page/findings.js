// Work that this tab has asked a projector for, such as a verify, and the differences that it found.

import { get, remove } from "./api.js";
import { el } from "./dom.js";
import { count, some } from "./format.js";

const ROWS_SHOWN = 100;
const STORAGE_KEY = "foldline.tasks";

/** By request id. They outlive a reload, since a verify can be long. */
const tasks = new Map(JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? []);

function save() {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...tasks].map(([id, { state, ...task }]) => [id, task])));
}

/** Follows a request, in place of the projection's finished ones. */
export function follow(task) {
  for (const old of tasks.values()) {
    if (old.name === task.name && old.state?.answer) tasks.delete(old.id);
  }
  tasks.set(task.id, task);
  save();
}

export async function refreshTasks() {
  for (const task of [...tasks.values()].filter(({ state }) => !state?.answer)) {
    try {
      task.state = await get(`requests/${task.id}`);
    } catch (error) {
      if (error.status !== 404) throw error;
      tasks.delete(task.id);
      save();
    }
  }
}

/** A box for each of a projection's tasks. `button` makes the one that withdraws it. */
export function taskBoxes(projection, button) {
  return [...tasks.values()].filter(({ name }) => name === projection.name).map((task) => {
    const answer = task.state?.answer;
    const [tone, text] = answer ? outcome(task, answer, projection) : progress(task.state);
    return el(
      `div.note.${tone}`,
      { "data-key": task.id },
      el("div.heading", el("b", task.title), button(answer ? "Dismiss" : "Stop", () => withdraw(task))),
      el("p", text),
      answer && differences(answer.remaining.count ? answer.remaining : answer.found, "The events say", "Found"),
    );
  });
}

async function withdraw(task) {
  await remove(`requests/${task.id}`);
  tasks.delete(task.id);
  save();
}

function progress(state) {
  if (state && !state.attended) return ["warn", "Waiting for a process of this projection to run."];
  return ["busy", state?.done ? `${some(state.done, "event")} checked so far…` : "Working…"];
}

function outcome({ operation }, { found, remaining }, { parked }) {
  if (operation === "retry" || operation === "skip") {
    return parked ? ["warn", `Done. Still parked: ${some(parked, "stream")}.`] : ["good", "Done. Nothing is parked."];
  }
  const checked = `${some(found.streams, "stream")} checked.`;
  if (!found.count) return ["good", `${checked} No row differs.`];
  if (!remaining.count) return ["good", `${checked} ${some(found.count, "row")} mended.`];
  return ["bad", `${checked} ${rowsDiffer(remaining.count)}.`];
}

export const rowsDiffer = (rows) => (rows === 1 ? "1 row differs" : `${rows ? count(rows) : "No"} rows differ`);

/** A report's rows, field by field, under headings for what was expected and what was found. */
export function differences(report, expectedHeading, foundHeading) {
  if (!report?.count) return null;
  const value = (text) => el("td", text == null ? el("i", "absent") : el("code", text));
  const shown = report.differences.slice(0, ROWS_SHOWN);
  const rows = shown.flatMap(({ row, kind, fields }) =>
    fields.length
      ? fields.map(({ path, expected, found }) => [el("td", row), el("td", path), value(expected), value(found)])
      : [[el("td", row), el("td", { colspan: 3 }, el("i", `${kind} row`))]],
  );
  const headings = ["Row", "Field", expectedHeading, foundHeading].map((heading) => el("th", heading));
  const table = el("table", el("thead", el("tr", headings)), el("tbody", rows.map((cells) => el("tr", cells))));
  const unlisted = report.count - shown.length;
  return [el("div.differences", { tabindex: 0 }, table), unlisted > 0 && el("p", `And ${count(unlisted)} more.`)];
}

// Calls to the console's JSON API. The browser adds the token that the page was opened with.

// Not the document's own address, which may hold credentials, and fetch refuses those.
const BASE = new URL("api/", location.origin + location.pathname);
const PATIENCE_MS = 15_000;

async function call(method, path, body) {
  const response = await fetch(new URL(path, BASE), {
    method,
    body: body && JSON.stringify(body),
    headers: body && { "content-type": "application/json" },
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Error("The console does not answer");
  });
  if (response.ok) return response.text();
  const refusal = await response.json().catch(() => ({ message: `The console answered ${response.status}` }));
  throw Object.assign(new Error(refusal.message), { status: response.status });
}

export const get = async (path) => JSON.parse(await call("GET", path));
export const post = async (path, body) => JSON.parse(await call("POST", path, body));
export const remove = (path) => call("DELETE", path);

/** Gets an answer whose `list` holds events. Their numbers stay as written, where a double would round them. */
export async function getEvents(path, list) {
  const text = await call("GET", path);
  const answer = JSON.parse(text);
  const exact = JSON.parse(text, (_, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value));
  exact[list].forEach(({ data, metadata }, index) => Object.assign(answer[list][index], { data, metadata }));
  return answer;
}

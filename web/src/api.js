// Requests to `flotilla ui`.

// A cookie goes to every port of this host, and so to other users' servers. What is stored for an origin does not.
const TOKEN = "flotilla-token";

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Moves the token out of the address, so that the address can be shared. */
export function takeToken() {
  const address = new URL(location.href);
  const token = address.searchParams.get("token");
  if (token === null) return;
  localStorage.setItem(TOKEN, token);
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

/** @type {(path: string, options?: RequestInit) => Promise<Response>} */
async function send(path, options) {
  const response = await fetch(path, {
    ...options,
    headers: { "x-flotilla-token": localStorage.getItem(TOKEN) ?? "" },
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response;
}

/** @type {<T>(path: string) => Promise<T>} */
export async function get(path) {
  return (await send(path)).json();
}

/** @type {<T>(path: string, body: string | object) => Promise<T>} */
export async function post(path, body) {
  return (await send(path, { method: "POST", body: typeof body === "string" ? body : JSON.stringify(body) })).json();
}

/**
 * Ends with the stream.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(text: string) => void} take gets each piece as it comes
 */
export async function follow(path, signal, take) {
  const reader = (await send(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) take(piece.value);
}

/** @type {(error: unknown) => string} */
export function describe(error) {
  return error instanceof Refusal ? error.message : "flotilla ui does not answer. Check that it still runs.";
}

/** @type {(path: string, query: Record<string, string | number | null | undefined>) => string} */
export function address(path, query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

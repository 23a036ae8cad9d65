// Requests, and the token that they carry. It is kept in local storage, so all tabs share it.

/** A request that the server answered with an error. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => localStorage.getItem("token"),
  /** @param {string} secret */
  set: (secret) => localStorage.setItem("token", encodeURIComponent(secret.trim())),
  forget: () => localStorage.removeItem("token"),
};

/**
 * @param {string} path
 * @param {string} body
 * @param {AbortSignal} [signal]
 */
export async function post(path, body, signal) {
  const headers = { authorization: `Bearer ${token.get()}` };
  const response = await fetch(path, { method: "POST", headers, body, signal });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (!error) throw new Refusal(`The server failed, with status ${response.status}.`, response.status);
  // When a button meets a board that has moved on, the remedy names commands. The page needs none: it redraws.
  const isForCommandLine = path.startsWith("/v1/") && [404, 409].includes(response.status) && error.hint.includes("`");
  throw new Refusal(isForCommandLine ? error.message : `${error.message} ${error.hint}`, response.status);
}

/** @param {unknown} error */
export const explained = (error) => (error instanceof Refusal ? error.message : "The server does not answer.");

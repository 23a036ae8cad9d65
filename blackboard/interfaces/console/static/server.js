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
  throw new Refusal(`${error.message} ${withoutCommands(error.hint)}`.trim(), response.status);
}

/**
 * Drops advice that names a command or a verb's parameter in backticks, since a button offers neither.
 * A whole `blackboard …` line stays, because it can be pasted into a shell.
 * @param {string} hint
 */
export function withoutCommands(hint) {
  const clauses = hint.split(/[.;](?: |$)/).filter(Boolean);
  const kept = clauses.filter((clause) => !clause.replaceAll(/`blackboard [^`]*`/g, "").includes("`"));
  if (kept.length === clauses.length) return hint;
  return kept.map((clause) => `${clause[0].toUpperCase()}${clause.slice(1)}.`).join(" ");
}

/** @param {unknown} error */
export const explained = (error) => (error instanceof Refusal ? error.message : "The server does not answer.");

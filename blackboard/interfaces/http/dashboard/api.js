// The token arrives in the address's fragment, which is never sent, and stays in this tab.

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  setToken(given);
  history.replaceState(null, "", "/");
}

export function setToken(token) {
  sessionStorage.setItem("token", token.trim());
}

async function request(path, options) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const { error } = await response.json();
  throw Object.assign(new Error(`${error.message} ${error.hint}`), { status: response.status });
}

export async function call(verb, parameters = {}, at = null) {
  const options = { method: "POST", body: JSON.stringify(parameters) };
  return (await request(`/v1/${verb}${at === null ? "" : `?at=${at}`}`, options)).json();
}

/** Calls `heard` whenever there are events after a position, until the stream ends. */
export async function follow(after, heard) {
  const reader = (await request(`/v1/watch?types=>&after=${after}`)).body.getReader();
  for (let chunk; !(chunk = await reader.read()).done; ) if (chunk.value.length > 20) heard();
}

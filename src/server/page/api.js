// Requests to the server that gave this page.

export class NeedsKey extends Error {
  message = "This server needs an API key. Enter it in the settings.";
}

async function request(path, key, options = {}) {
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  if (response.status === 401) throw new NeedsKey();
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered with status ${response.status}.`);
}

// The names of the models that can chat, the loaded ones first.
export async function chatModels(key) {
  const { data } = await (await request("v1/models", key)).json();
  const isLoaded = (model) => model.status?.value === "loaded";
  const usable = data.filter((model) => model.capabilities?.includes("completion") ?? true);
  return usable.sort((a, b) => isLoaded(b) - isLoaded(a)).map((model) => model.id);
}

export async function* chatChunks(fields, key, signal) {
  const body = JSON.stringify({ ...fields, stream: true });
  const response = await request("v1/chat/completions", key, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    const events = (unread + next.value).split("\n\n");
    unread = events.pop();
    for (const event of events.filter((text) => text.startsWith("data: "))) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The connection ended before the reply did.");
}

// Requests to the gateway. The token is the page's half of a sign-in; the cookie is the other.

const TOKEN = `toolcrib-token ${location.pathname}`;
const PAGE_SIZE = 200;

export class Refusal extends Error {
  constructor({ reason, message, problems = [] }) {
    super(message);
    this.reason = reason;
    this.problems = problems;
  }
}

/** It has the events `signed-out`, `reached` and `lost`. */
export const line = new EventTarget();

export const hasSignedIn = () => localStorage.getItem(TOKEN) !== null;

export async function signIn(credential) {
  localStorage.setItem(TOKEN, (await ask("SignIn", credential)).token);
}

export async function signOut() {
  await ask("SignOut");
  forget("");
}

function forget(why) {
  localStorage.removeItem(TOKEN);
  line.dispatchEvent(new CustomEvent("signed-out", { detail: why }));
}

/** Resolves to the last message of the answer, or throws a `Refusal`. */
export async function ask(action, fields = {}, { signal, onEvents, keepalive } = {}) {
  const token = localStorage.getItem(TOKEN);
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json", "Toolcrib-Console": token ?? "" },
    body: JSON.stringify(fields),
    signal,
    keepalive,
  };
  for await (const message of messages(`console/${action}`, request)) {
    if (message.events) {
      onEvents(message.events);
      continue;
    }
    line.dispatchEvent(new Event("reached"));
    if (!message.refusal) return message;
    // Another tab may have signed in afresh while this request was on its way.
    const current = token === localStorage.getItem(TOKEN);
    if (message.refusal.reason === "BAD_KEY" && action !== "SignIn" && current) {
      forget(message.refusal.message);
    }
    throw new Refusal(message.refusal);
  }
  signal?.throwIfAborted();
  line.dispatchEvent(new Event("lost"));
  throw new Refusal({ reason: "LOST", message: "The gateway did not answer." });
}

/** Every item of a paged list. */
export async function list(action, key, fields = {}, { signal } = {}) {
  const items = [];
  let page_token = "";
  do {
    const page = await ask(action, { ...fields, page_size: PAGE_SIZE, page_token }, { signal });
    items.push(...page[key]);
    page_token = page.next_page_token;
  } while (page_token);
  return items;
}

/** It just ends if the connection fails, or if a proxy answers in the gateway's place. */
async function* messages(url, request) {
  try {
    const response = await fetch(url, request);
    if (response.headers.get("Content-Type") !== "text/event-stream") {
      const message = await response.json();
      if (response.ok || message.refusal) yield message;
      return;
    }
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let begun = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = read.value.split("\n");
      lines[0] = begun + lines[0];
      begun = lines.pop();
      for (const each of lines) {
        if (each.startsWith("data: ")) yield JSON.parse(each.slice("data: ".length));
      }
    }
  } catch (error) {
    if (!["AbortError", "SyntaxError", "TypeError"].includes(error.name)) throw error;
  }
}

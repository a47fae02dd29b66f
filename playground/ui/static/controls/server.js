// Calls to the routes under /page.

export const route = (path) => new URL(`../../${path}`, import.meta.url);

/** What the server found wrong, as [field, message] pairs. */
class Problems extends Error {
  constructor(problems) {
    super(problems.map((problem) => problem.filter(Boolean).join(": ")).join("\n"));
    this.problems = problems;
  }
}

async function send(path, body) {
  const raw = body instanceof Blob;
  const options = body && {
    method: "POST",
    body: raw ? body : JSON.stringify(body),
    headers: raw ? {} : { "Content-Type": "application/json" },
  };
  const response = await fetch(route(path), options).catch(() => {
    throw new Problems([["", "The server does not answer. Start it again; your settings are kept."]]);
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw new Problems(reply.problems ?? [["", `The server answered ${response.status}. Its terminal has the details.`]]);
}

export const ask = async (path, body) => (await send(path, body)).json();

/** Starts work on the server. `messages` gives its JSON lines in batches, and throws what it reports as wrong. */
export function startWork(path, order) {
  // Whoever knows the id can stop the run. crypto.randomUUID needs https.
  const id = Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join(
    "",
  );
  const response = send(path, { ...order, id });
  async function* messages() {
    for await (const batch of batches(await response)) {
      yield batch.filter(({ type }) => type !== "error");
      const fault = batch.find(({ type }) => type === "error");
      if (fault) throw new Problems(fault.problems);
    }
  }
  return { messages, stop: () => response.then(() => ask("stop", { id })).catch(() => {}) };
}

/** A streamed reply's JSON lines, in the batches in which they arrive. */
async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    yield lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}

/** Runs `work` once calls have paused. It is told whether it is still the latest, as replies can overtake each other. */
export function latest(work, delay = 250) {
  let timer;
  let count = 0;
  return () => {
    const own = ++count;
    clearTimeout(timer);
    timer = setTimeout(() => work(() => own === count), delay);
  };
}

// @ts-check
// Calls to the server: Gradio's endpoints for the operations, and the routes under /page for the rest.
import { Problems } from "./problems.js";
import { randomId } from "./state/ids.js";
import { tabStorage } from "./tab-storage.js";

/** @typedef {Record<string, any>} Message */

const NO_ANSWER = "The server does not answer. Start it again; your work is kept.";
const BROKE_OFF = "The server stopped answering. What it had written is kept. Start it again to go on.";

/** @type {(path: string) => URL} */
export const route = (path) => new URL(`../${path}`, import.meta.url);

/** A shared server keeps cached work apart by this secret, as a class may have one address and one browser. */
const visitor = () => (tabStorage.visitor ??= randomId());

/**
 * @param {string} path
 * @param {object} [body] A file, or data for JSON. With none it is a GET.
 * @param {Record<string, string>} [headers]
 */
export async function send(path, body, headers) {
  const raw = body instanceof Blob;
  const options = body && {
    method: "POST",
    body: raw ? body : JSON.stringify(body),
    headers: { "X-Visitor": visitor(), ...(!raw && { "Content-Type": "application/json" }), ...headers },
  };
  const response = await fetch(route(path), options).catch(() => {
    throw new Problems([["", NO_ANSWER]]);
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  const unexplained = `The server answered ${response.status}. Its terminal has the details.`;
  throw new Problems(reply.problems ?? [["", unexplained]], reply.error?.code);
}

/** @type {(path: string, body?: object) => Promise<any>} */
export const ask = async (path, body) => (await send(path, body)).json();

/**
 * The messages in a reply of server-sent events, in the batches in which they arrive. It throws what the server reports as wrong.
 * @param {Promise<Response>} response
 * @returns {AsyncGenerator<Message[]>}
 */
export async function* messagesOf(response) {
  const body = /** @type {ReadableStream} */ ((await response).body);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => {
      throw new Problems([["", BROKE_OFF]]);
    });
    if (done) return;
    const end = value.lastIndexOf("\n") + 1;
    const lines = end ? (rest + value.slice(0, end)).split("\n") : [];
    rest = end ? value.slice(end) : rest + value;
    // Gradio's data is a list of outputs, each the JSON of a list of messages. Its heartbeat has null.
    const outputs = lines.flatMap((line) => (line.startsWith("data: ") && JSON.parse(line.slice(6))) || []);
    const batch = outputs.flatMap((output) => (typeof output === "string" ? JSON.parse(output) : output));
    yield batch.filter(({ type }) => type && type !== "error");
    const fault = batch.find(({ type }) => type === "error");
    if (fault || lines.includes("event: error")) throw new Problems(fault?.problems ?? [["", BROKE_OFF]], fault?.error.code);
  }
}

/**
 * Calls an operation's endpoint. After `stop`, the messages still end with what was written.
 * @param {string} operation
 * @param {object} order
 */
export function startWork(operation, order) {
  const path = `../gradio_api/call/${operation}`;
  // An answer that needs no turn on the model comes back at once, and any other under an event's id.
  const started = send(path, { data: [order, "page"] }, { Prefer: "return=representation" }).then((reply) => reply.json());
  async function* messages() {
    const { answer, event_id } = await started;
    if (answer) yield [/** @type {Message} */ (answer)];
    else yield* messagesOf(send(`${path}/${event_id}`));
  }
  return {
    messages: messages(),
    stop: () => started.then(({ event_id }) => event_id && ask("../gradio_api/cancel", { event_id })).catch(() => {}),
  };
}

/**
 * An operation's answer, for a caller that shows nothing on the way.
 * @param {string} operation
 * @param {object} request
 */
export async function answerTo(operation, request) {
  /** @type {Message} */
  let answer = {};
  for await (const batch of startWork(operation, request).messages) answer = batch.at(-1) ?? answer;
  return answer;
}

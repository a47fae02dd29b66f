"""Inference servers on loopback: a real llama-server, and a stand-in that speaks vLLM's protocol."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np

from tests.support.optional import need_program


@contextmanager
def llama_server(path, *flags):
    """Gives its address and its process."""
    program = need_program("llama-server", "LLAMA_SERVER", "llama.cpp")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--model", str(path), "--host", "127.0.0.1", "--port", str(port), "--threads", "1", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_healthy(f"http://127.0.0.1:{port}"):
                assert process.poll() is None, f"this failed: {' '.join(command)}"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()


def _is_healthy(address):
    try:
        return httpx.get(f"{address}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def json_server(answer):
    """`answer(path, body, headers)` gives a status and JSON data, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle_any(self):
            sent = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = answer(self.path, json.loads(sent or "null"), self.headers)
            if reply is None:
                self.close_connection = True
                return
            data = reply[1] if isinstance(reply[1], bytes) else json.dumps(reply[1]).encode()
            self.send_response(reply[0])
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = handle_any

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class PretendVllm:
    """The routes, limits and refusals of vLLM 0.35, as its source has them, over a function of the tokens."""

    def __init__(self, next_logits, tokenize, root, *, max_logprobs=20, takes_names=True, mode="raw_logprobs"):
        self.next_logits, self.tokenize = next_logits, tokenize
        self.card = {"id": "served", "owned_by": "vllm", "root": root, "max_model_len": 1024}
        self.max_logprobs, self.takes_names, self.mode = max_logprobs, takes_names, mode
        self.completions = []

    def __call__(self, path, body, headers):
        if path == "/v1/models":
            return 200, {"object": "list", "data": [self.card]}
        if body["model"] != self.card["id"]:
            return _refusal(404, "The model does not exist.")
        if path == "/tokenize":
            return 200, {"tokens": list(self.tokenize(body["prompt"]))}
        assert path == "/v1/completions"
        self.completions.append(body)
        return self._complete(body)

    def _complete(self, body):
        if len(body["prompt"]) + body["max_tokens"] > self.card["max_model_len"]:
            return _refusal(400, "This model's maximum context length is exceeded.")
        logits = np.asarray(self.next_logits(body["prompt"]), dtype=np.float64)
        values = logits if self.mode == "raw_logits" else logits - np.logaddexp.reduce(logits)
        order = np.argsort(-logits, kind="stable")
        limit = len(logits) if self.max_logprobs == -1 else self.max_logprobs
        named = body.get("logprob_token_ids") if self.takes_names else None
        if named and len(named) > 128:
            return _refusal(400, f"Requested logprob_token_ids of length {len(named)}, over max allowed: 128")
        if not named and body["logprobs"] > limit:
            return _refusal(400, f"Requested sample logprobs of {body['logprobs']}, over max allowed: {limit}")
        assert body["return_tokens_as_token_ids"]
        allowed = body.get("allowed_token_ids")
        written = order[np.isin(order, allowed).argmax()] if allowed else order[0]
        shown = [written, *(named or order[: body["logprobs"]].tolist())]
        top = dict(zip(map("token_id:{}".format, shown), np.maximum(values[shown], -9999.0).tolist(), strict=True))
        return 200, {
            "choices": [{"logprobs": {"top_logprobs": [top]}}],
            "usage": {"prompt_tokens": len(body["prompt"])},
        }


def _refusal(status, message):
    return status, {"error": {"message": message, "code": status}}

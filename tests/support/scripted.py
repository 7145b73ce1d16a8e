"""A stand-in for a model provider's HTTP API, on loopback, for its real SDK to talk to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class ScriptedModel:
    """Answers each POST with the next of `replies`, and keeps its body in `requests`."""

    def __init__(self):
        self.replies = []
        self.requests = []
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                model.requests.append(
                    json.loads(self.rfile.read(int(self.headers["content-length"])))
                )
                body = json.dumps(model.replies.pop(0)).encode() if model.replies else b""
                self.send_response(200 if body else 400, None if body else "The script has ended")
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._thread.join()
        self._server.server_close()

"""An admission webhook on loopback that allows everything, but keeps muster waiting until it is released."""

import base64
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from muster.kube.certificates import self_signed
from muster.kube.tls import tls_context
from tests.builders import manifest

SLOW = {"e2e.muster.dev/slow": "true"}
"""The labels of the namespaces whose writes it is asked about."""


class Webhook(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked = []
        """The `request` of each AdmissionReview."""
        self.released = threading.Event()
        self._certificate, key = self_signed()
        tls = tls_context(key_pair=self._certificate + key, server=True)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def configuration(self, *rules):
        """Each rule is an operation and a resource, such as ("CREATE", "pods/binding")."""
        hook = {
            "name": "slow.e2e.muster.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {
                "url": f"https://127.0.0.1:{self.server_port}",
                "caBundle": base64.b64encode(self._certificate).decode(),
            },
            "namespaceSelector": {"matchLabels": SLOW},
            "rules": [
                {"operations": [verb], "resources": [resource], "apiGroups": ["*"], "apiVersions": ["*"]}
                for verb, resource in rules
            ],
        }
        return manifest(
            "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "slow", webhooks=[hook]
        )


class Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(OSError):  # The API server has given up.
            super().handle()

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.server.asked.append(request)
        if request["userInfo"]["username"].endswith(":muster"):
            self.server.released.wait()
        body = json.dumps(review | {"response": {"uid": request["uid"], "allowed": True}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

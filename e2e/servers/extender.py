"""A scheduler extender on loopback, whose verbs are functions of a test."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from muster.kube.tls import tls_context


class Reply(NamedTuple):
    """For a verb that answers with something other than well-formed JSON."""

    body: bytes = b""
    status: int = 200
    location: str = ""


class Extender(ThreadingHTTPServer):
    """Each keyword is a verb, and a function from the request's JSON to the reply's."""

    request_queue_size = 128

    def __init__(self, key_pair=None, trusted_client=None, **verbs):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.verbs = verbs
        self.calls = []
        """The verb and the arguments of each request."""
        self.released = threading.Event()
        """A verb may wait for it, to be slow."""
        self.url = f"{'https' if key_pair else 'http'}://127.0.0.1:{self.server_port}"
        if key_pair:
            context = tls_context(key_pair=b"".join(key_pair), server=True)
            if trusted_client:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(cadata=trusted_client.decode())
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def spec(self, **fields):
        """Its entry in a profile's `extenders`."""
        verbs = {f"{verb}Verb": verb for verb in self.verbs}
        return {"urlPrefix": self.url, "weight": 1, **verbs, **fields}

    def asked(self, verb, pod_name):
        return [each for called, each in self.calls if called == verb and name_of(each) == pod_name]

    def server_close(self):
        self.released.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        verb = self.path.removeprefix("/")
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append((verb, arguments))
        reply = self.server.verbs[verb](arguments)
        if not isinstance(reply, Reply):
            reply = Reply(json.dumps(reply).encode())
        with suppress(OSError):  # The scheduler may have hung up.
            self.send_response(reply.status)
            self.send_header("Content-Length", str(len(reply.body)))
            if reply.location:
                self.send_header("Location", reply.location)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *arguments):
        pass


def name_of(arguments):
    """Of the pod that a request is about."""
    return arguments.get("PodName") or arguments["Pod"]["metadata"]["name"]


def offered(arguments):
    return arguments["NodeNames"] or [node["metadata"]["name"] for node in arguments["Nodes"]["items"]]


def accepting(*names, reason="node(s) had no licence"):
    """A filter, which answers in the form in which it was asked."""

    def verb(arguments):
        failed = {name: reason for name in offered(arguments) if name not in names}
        if arguments["NodeNames"]:
            return {
                "NodeNames": [name for name in offered(arguments) if name in names],
                "FailedNodes": failed,
            }
        nodes = [node for node in arguments["Nodes"]["items"] if node["metadata"]["name"] in names]
        return {"Nodes": {"items": nodes}, "FailedNodes": failed}

    return verb


def preferring(name):
    return lambda arguments: [{"Host": each, "Score": 10 * (each == name)} for each in offered(arguments)]


def preempting_on(name):
    def verb(arguments):
        if victims := arguments["NodeNameToVictims"]:
            uids = [{"UID": pod["metadata"]["uid"]} for pod in victims[name]["Pods"]]
        else:
            uids = arguments["NodeNameToMetaVictims"][name]["Pods"]
        return {"NodeNameToMetaVictims": {name: {"Pods": uids}}}

    return verb

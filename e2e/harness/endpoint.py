"""The HTTPS port of a muster process, as the kubelet and Prometheus use it."""

import http.client
import socket
import ssl

from prometheus_client.parser import text_string_to_metric_families


class Endpoint:
    """Start the process with `flags`. `token` is what scrapes present."""

    def __init__(self, token):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.flags = ("--bind-address=127.0.0.1", f"--secure-port={self.port}")
        self._token = token

    def get(self, path, token=None):
        """The status and the text. The status is None while nothing listens."""
        self_signed = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self_signed.check_hostname, self_signed.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self_signed, timeout=30)
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        except ConnectionError as error:
            return None, str(error)
        finally:
            connection.close()

    def probe(self, path):
        return self.get(path)[0]

    def families(self, token=None):
        status, text = self.get("/metrics", token or self._token)
        assert status == 200, text
        return list(text_string_to_metric_families(text))

    def samples(self, token=None):
        return [sample for family in self.families(token) for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series that have these labels, or None if there is none."""
        values = [s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items()]
        return sum(values) if values else None

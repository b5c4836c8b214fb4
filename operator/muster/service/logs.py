"""One line a message on standard error, with the time in UTC."""

import logging
import time

# kube-scheduler logs every decision from --v=2 and its reasons from --v=4.
_DECISIONS, _LIBRARIES = 2, 6


class _OneLine(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        """Messages quote users' text, which must not pass for a line of the log or steer a terminal."""
        line = super().formatMessage(record)
        return line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def configure(verbosity: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _OneLine("%(asctime)s.%(msecs)03dZ %(levelname)-7s %(message)s", "%Y-%m-%dT%H:%M:%S")
    )
    logging.basicConfig(
        level=logging.DEBUG if verbosity >= _LIBRARIES else logging.WARNING, handlers=[handler]
    )
    logging.getLogger("muster").setLevel(logging.DEBUG if verbosity >= _DECISIONS else logging.INFO)
    if verbosity < _LIBRARIES:
        # kopf reports every failed request with a traceback. What matters of that is logged here in a line.
        logging.getLogger("kopf").setLevel(logging.CRITICAL)
        # uvloop says this of a connection that is cancelled in its handshake. Callers get their own error.
        logging.getLogger("asyncio").addFilter(lambda record: "Fatal error on SSL" not in record.getMessage())

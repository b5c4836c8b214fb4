"""One call to an extender, bounded in time and in size."""

import asyncio
import base64
import os
import ssl
from functools import lru_cache
from pathlib import Path

import aiohttp
import msgspec

from muster.api.model import duration_text
from muster.api.profile import ExtenderSpec, TLSConfig
from muster.kube.tls import tls_context
from muster.kube.transport import USER_AGENT
from muster.service.extenders.protocol import BadReply
from muster.service.turns import Turns

REPLY_ALLOWANCE = 8 * 2**20
"""A reply may be this many bytes larger than twice its request, which a filter echoes."""

_CALLS_PER_VERB = 16
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": USER_AGENT}


class Transport:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
        )
        self._turns = Turns(_CALLS_PER_VERB)

    async def close(self) -> None:
        await self._session.close()

    def turn(self, extender: ExtenderSpec, verb: str, namespace: str = "") -> asyncio.Semaphore:
        """To be held around `post`, so that a gang does not swamp an extender. The wait is not timed."""
        return self._turns.of((_url(extender, verb), namespace))

    async def post(self, extender: ExtenderSpec, verb: str, arguments: object) -> bytes:
        """Raises BadReply."""
        body = msgspec.json.encode(arguments)
        tls = extender.tls_config or TLSConfig()
        is_secure = extender.url_prefix.startswith("https:")
        try:
            async with (
                asyncio.timeout(extender.http_timeout),
                self._session.post(
                    _url(extender, verb),
                    data=body,
                    ssl=_tls_context(tls, extender.enable_https) if is_secure else True,
                    server_hostname=(tls.server_name or None) if is_secure else None,
                    allow_redirects=False,
                ) as response,
            ):
                if response.status != 200:
                    raise BadReply(f"answered with HTTP status {response.status}")
                return await _read(response, REPLY_ALLOWANCE + 2 * len(body))
        except TimeoutError:
            raise BadReply(f"did not answer within {duration_text(extender.http_timeout)}") from None
        except (OSError, ValueError, aiohttp.ClientError) as error:
            raise BadReply(f"could not be reached: {_cause(error)}") from None


def _url(extender: ExtenderSpec, verb: str) -> str:
    return f"{extender.url_prefix.rstrip('/')}/{verb}"


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise BadReply(f"sent a reply of more than {limit // 2**20} MiB")
    return bytes(body)


def _cause(error: Exception) -> str:
    """aiohttp's own texts may hold the URL's password, or whatever the peer sent."""
    match error.__cause__ if isinstance(error.__cause__, OSError) else error:
        case ssl.SSLCertVerificationError() as failure:
            return f"its certificate is not trusted ({failure.verify_message})"
        case ssl.SSLError() as failure:
            return f"TLS failed ({failure.reason})"
        case OSError(errno=int(number), strerror=text):
            return (os.strerror(number) if number > 0 else str(text)).lower()
        case ValueError():
            return "its URL is not valid"
    return "the reply was cut short, or was not HTTP"


def _tls_context(tls: TLSConfig, enable_https: bool) -> ssl.SSLContext:
    """The files are read for each call, so a rotated certificate is used at once."""
    try:
        authorities = _pem(tls.ca_data, tls.ca_file)
        key_pair = b"\n".join([_pem(tls.cert_data, tls.cert_file), _pem(tls.key_data, tls.key_file)]).strip()
        return _context(authorities, key_pair, not tls.insecure and (bool(authorities) or not enable_https))
    except (OSError, ValueError) as error:
        raise BadReply(f"has an unusable tlsConfig: {error}") from None


def _pem(data: str, file: str) -> bytes:
    if data or not file:
        return base64.b64decode(data)
    if not Path(file).is_file():
        raise ValueError(f"{file} is not a file")
    return Path(file).read_bytes()


@lru_cache(maxsize=64)
def _context(authorities: bytes, key_pair: bytes, verify: bool) -> ssl.SSLContext:
    return tls_context(authority=authorities, key_pair=key_pair, verify=verify)

"""Asks the API server who a caller is, and whether they may read a path."""

import asyncio
import hashlib
import logging
import time
from collections import OrderedDict
from collections.abc import Callable
from http import HTTPStatus

from muster.kube.client import Client
from muster.kube.errors import KubeError, explain
from muster.kube.resources import SUBJECT_ACCESS_REVIEWS, TOKEN_REVIEWS

log = logging.getLogger(__name__)

CACHE_SECONDS = 10.0
"""As in kube-scheduler. A revoked token or permission works for this long at most."""
CACHE_SIZE = 256

_MAX_REVIEWS = 4
_REVIEW_TIMEOUT = 10.0


class Authorizer:
    """The clients must have no fence: a standby is scraped too, and a review stores nothing."""

    def __init__(
        self,
        authentication: Client,
        authorization: Client | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._authentication = authentication
        self._authorization = authorization or authentication
        self._clock = clock
        self._verdicts: OrderedDict[tuple[bytes, str], tuple[HTTPStatus, float]] = OrderedDict()
        # Anyone can reach the port, and must not be able to flood the API server in muster's name.
        self._reviews = asyncio.Semaphore(_MAX_REVIEWS)

    async def check(self, header: str, path: str) -> HTTPStatus:
        """The verdict on an Authorization header: 200, 401, 403, or 503 if it cannot be had."""
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer" or not token.isascii() or not (token := token.strip()):
            return HTTPStatus.UNAUTHORIZED
        key = hashlib.sha256(token.encode()).digest(), path
        if (cached := self._verdicts.get(key)) and self._clock() < cached[1]:
            return cached[0]
        try:
            async with asyncio.timeout(_REVIEW_TIMEOUT), self._reviews:
                verdict = await self._review(token, path)
        except TimeoutError:
            return HTTPStatus.SERVICE_UNAVAILABLE
        except KubeError as error:
            log.warning("Cannot check who asks for %s: %s", path, explain(error).replace(token, "(token)"))
            return HTTPStatus.SERVICE_UNAVAILABLE
        self._verdicts[key] = verdict, self._clock() + CACHE_SECONDS
        self._verdicts.move_to_end(key)
        if len(self._verdicts) > CACHE_SIZE:
            self._verdicts.popitem(last=False)
        return verdict

    async def _review(self, token: str, path: str) -> HTTPStatus:
        identity = (await self._authentication.create(TOKEN_REVIEWS, {"spec": {"token": token}}))["status"]
        if not identity.get("authenticated"):
            return HTTPStatus.UNAUTHORIZED
        user = identity["user"]
        spec = {field: user.get(field) for field in ("uid", "groups", "extra")}
        spec |= {"user": user.get("username"), "nonResourceAttributes": {"path": path, "verb": "get"}}
        access = await self._authorization.create(SUBJECT_ACCESS_REVIEWS, {"spec": spec})
        return HTTPStatus.OK if access["status"].get("allowed") else HTTPStatus.FORBIDDEN

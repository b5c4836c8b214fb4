"""Finds out at the start what the user may not watch. A watch that is refused would only see nothing."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from muster.errors import UserError
from muster.kube.client import Client, Params
from muster.kube.errors import ApiError
from muster.kube.reflector import Reflector
from muster.kube.resources import Resource

_BRIEF_WATCH: Params = {"watch": "true", "fieldSelector": "metadata.name=-", "timeoutSeconds": 1}


async def check_rights(client: Client, reflectors: Sequence[Reflector[Any]]) -> list[str]:
    """Returns a note if optional kinds are forbidden. Raises UserError if others are, or KubeError."""
    kinds = {each.kind: each.optional for each in reflectors if isinstance(each.kind, Resource)}
    answers = await asyncio.gather(*(_is_forbidden(client, kind) for kind in kinds))
    forbidden = [kind for kind, is_forbidden in zip(kinds, answers, strict=True) if is_forbidden]
    if needed := ", ".join(str(kind) for kind in forbidden if not kinds[kind]):
        raise UserError(
            f"missing permission to watch {needed} in the whole cluster; "
            "grant list and watch with the ClusterRole in docs/shadow.md"
        )
    names = ", ".join(map(str, forbidden))
    return (
        [f"You may not watch {names}. Verdicts and gangs that depend on them may be wrong."] if names else []
    )


async def _is_forbidden(client: Client, kind: Resource) -> bool:
    try:
        async with aclosing(client.stream(kind.path(), _BRIEF_WATCH, silence=10)) as chunks:
            async for _ in chunks:
                pass
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return error.status == 403
    return False

"""Acts on the cluster and shows what the API server then says. On a terminal it moves at a reader's pace."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from rich.console import Console
from rich.live import Live
from rich.padding import Padding
from rich.text import Text

from muster.errors import UserError
from muster.kube.client import Client
from muster.kube.resources import NODES, PODS
from muster.sandbox.drawing import Picture, app_of
from muster.sandbox.install import resource_of
from muster.sandbox.nodes import Manifest

T = TypeVar("T")

NAMESPACE = "default"
PATIENCE_SECONDS = 60
POLL_SECONDS = 0.05
READING_SECONDS = 2.5
BEAT_SECONDS = 0.3


class Narrator:
    def __init__(self, client: Client, console: Console) -> None:
        self.client = client
        self._console = console
        self._live = Live(console=console, transient=True, auto_refresh=False)

    def heading(self, title: str) -> None:
        self._console.print()
        self._console.print(Text(title, "bold"))

    def say(self, text: str) -> None:
        self._console.print(Padding.indent(Text(text), 3))

    def quote(self, source: str, words: str) -> None:
        """Something that muster wrote."""
        self._console.print(Padding.indent(Text.assemble((f"{source}: ", "dim"), (words, "cyan")), 5))

    async def draw(self) -> None:
        """Leaves the present picture on the screen."""
        self._console.print(await self._picture())
        await self._pause(READING_SECONDS)

    async def apply(self, *manifests: Manifest) -> None:
        for manifest in manifests:
            await self.client.apply(resource_of(manifest), manifest, field_manager="demo")

    async def read(self, manifest: Manifest) -> Manifest:
        return await self.client.get(resource_of(manifest), manifest["metadata"]["name"], NAMESPACE)

    async def pods(self, app: str) -> list[Manifest]:
        return [pod for pod in await self.client.list(PODS, NAMESPACE) if app_of(pod) == app]

    async def until(self, what: str, outcome: Callable[[], Awaitable[T | None]]) -> T:
        """Animates the nodes until `outcome` gives a true value."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        if self._console.is_terminal:
            self._live.start()
        try:
            while True:
                result = await outcome()
                self._live.update(await self._picture(), refresh=self._console.is_terminal)
                if result:
                    await self._pause(BEAT_SECONDS)
                    return result
                if time.monotonic() > deadline:
                    raise UserError(f"the demo waited {PATIENCE_SECONDS} s in vain for {what}")
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._live.stop()

    async def _picture(self) -> Padding:
        picture = Picture(await self.client.list(NODES), await self.client.list(PODS, NAMESPACE))
        return Padding(picture, (1, 0, 1, 5), expand=False)

    async def _pause(self, seconds: float) -> None:
        if self._console.is_terminal:
            await asyncio.sleep(seconds)

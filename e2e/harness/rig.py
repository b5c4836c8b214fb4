"""Runs parts of muster.kube inside a synchronous test, on uvloop as `muster run` does."""

import asyncio
import threading
from contextlib import ExitStack

import uvloop

from e2e.servers.proxy import Proxy
from muster.kube.client import Client
from muster.kube.credentials import load_credentials


class Rig(ExitStack):
    """`client` acts as muster's ServiceAccount, through `proxy`."""

    def __init__(self, cluster):
        super().__init__()
        self.proxy = self.enter_context(Proxy(cluster.muster_kubeconfig))
        self._loop = uvloop.new_event_loop()
        thread = threading.Thread(target=self._loop.run_forever, name="rig", daemon=True)
        thread.start()
        self.callback(self._loop.close)
        self.callback(thread.join)
        self.callback(self._loop.call_soon_threadsafe, self._loop.stop)
        self.client = self.connect(self.proxy.kubeconfig)

    def connect(self, kubeconfig):
        return self.open(Client(load_credentials(kubeconfig)))

    def open(self, manager):
        """Enters an asynchronous context manager until the rig closes."""
        value = self.run(manager.__aenter__())
        self.callback(lambda: self.run(manager.__aexit__(None, None, None)))
        return value

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def start(self, coroutine):
        """Returns a concurrent future, which is cancelled when the rig closes."""
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        self.callback(future.cancel)
        return future

    def call(self, function, *arguments):
        async def on_the_loop():
            return function(*arguments)

        return self.run(on_the_loop())

"""Streams a call's data from the client to the scheduler, and from there to a worker.

It travels as one pickle, a block at a time. So no message is large, and neither end holds the whole pickle.
"""

import io
import pickle
from typing import Any

import cloudpickle
from distributed import Client, Scheduler, Worker
from distributed.protocol import to_serialize
from distributed.utils import sync

BLOCK_BYTES = 2**22
PICKLE_PROTOCOL = 5  # Unlike Dask's serialisers, it gives back arrays aligned, and as writable as they were.


def add_handlers(scheduler: Scheduler) -> None:
    """Let clients append to the `data` of a scheduler plugin, and let workers read it."""

    def write(name: str, block: bytes) -> None:
        scheduler.plugins[name].data.extend(block)

    def read(name: str, start: int, stop: int) -> dict[str, Any]:
        # The plugin has gone if the call was interrupted. The worker's task is then already cancelled.
        data = scheduler.plugins[name].data if name in scheduler.plugins else b""
        return {"block": to_serialize(memoryview(data)[start:stop])}  # It is sent without a copy.

    scheduler.handlers.update(fastbag_write=write, fastbag_read=read)


class _SchedulerFile(io.RawIOBase):
    """The `data` of the scheduler plugin `name`, as a file."""

    def __init__(self, node: Client | Worker, name: str) -> None:
        self.node, self.name, self.position = node, name, 0

    def writable(self) -> bool:
        return True

    def readable(self) -> bool:
        return True

    def write(self, buffer: Any) -> int:
        block = bytes(buffer[:BLOCK_BYTES])
        sync(self.node.loop, self.node.scheduler.fastbag_write, name=self.name, block=block)
        return len(block)

    def readinto(self, buffer: Any) -> int:
        start, stop = self.position, self.position + min(len(buffer), BLOCK_BYTES)
        reply = sync(self.node.loop, self.node.scheduler.fastbag_read, name=self.name, start=start, stop=stop)
        block = reply["block"]
        buffer[: len(block)] = block
        self.position += len(block)
        return len(block)


def upload(client: Client, name: str, value: Any) -> None:
    with io.BufferedWriter(_SchedulerFile(client, name), BLOCK_BYTES) as file:
        cloudpickle.dump(value, file, PICKLE_PROTOCOL)


def download(worker: Worker, name: str) -> Any:
    with io.BufferedReader(_SchedulerFile(worker, name), BLOCK_BYTES) as file:
        return pickle.load(file)

"""Runs kernels and copies on one GPU. Data is checked outside the timed span."""

import ctypes
import os
from array import array
from ctypes import c_float, c_int, c_uint, c_uint64, c_void_p
from typing import Any, Callable, Dict, Iterator, List, Tuple

from . import kernels
from .driver import Gpu

MEGABYTE = 10**6
USUAL_TRANSFER = 27 * MEGABYTE
# The further sizes of transfer that the full tier times.
SWEEP = (4_000, 64_000, MEGABYTE, 8 * MEGABYTE, 128 * MEGABYTE)
# This is far more than the largest L2 cache holds, so the reads measure memory and not the cache.
_MOST_READ_BYTES = 2**30
_PASSES = 4
_FMA_ROUNDS = 256
_WAVES = 8
# A card needs this long under load to reach its working clock.
_SPIN_UP_SECONDS = 0.3

# One measured quantity: its kind, name, unit and samples.
Figure = Dict[str, Any]


class WrongResult(Exception):
    """A kernel or a copy gave wrong data."""


def _figure(kind: str, name: str, unit: str, amount: float, seconds: List[float]) -> Figure:
    return {"kind": kind, "name": name, "unit": unit, "samples": [amount / it for it in seconds]}


def require_same(what: str, found: Any, expected: Any) -> None:
    if found != expected:
        raise WrongResult(what + " gave wrong data")


def check_kernel(gpu: Gpu) -> None:
    """Run a small kernel, and raise WrongResult unless every value that it writes is right."""
    blocks, rounds, seed = 64, 4, 12345
    count = blocks * kernels.THREADS * rounds
    out = gpu.allocate(4 * count)
    arguments = [c_uint64(out), c_uint(seed), c_uint(rounds)]
    gpu.launch(gpu.load(kernels.FILL, "fill"), blocks, kernels.THREADS, arguments)
    found = array("I", gpu.download(out, 4 * count)).tolist()
    require_same("The kernel", found, [kernels.filled(index, seed) for index in range(count)])
    gpu.free(out)


def _resident_blocks(gpu: Gpu) -> int:
    """Return the number of blocks that fills every multiprocessor exactly."""
    return gpu.attribute("sm_count") * (gpu.attribute("threads_per_sm") // kernels.THREADS)


def fp32(gpu: Gpu, repeats: int, under_load: Callable[[], Any]) -> Tuple[Figure, Any]:
    """Measure FP32 throughput. Return the figure, and the result of `under_load`.

    `under_load` is called while the kernel runs, so that it can read the working clocks.
    """
    blocks = _resident_blocks(gpu) * _WAVES
    threads = blocks * kernels.THREADS
    out, kernel = gpu.allocate(4 * threads), gpu.load(kernels.FMA, "fmas")
    arguments = [c_uint64(out), c_float(1), c_float(1), c_uint(_FMA_ROUNDS)]

    def run() -> None:
        gpu.launch(kernel, blocks, kernels.THREADS, arguments)

    once = gpu.seconds(run, 1)[0]
    for _ in range(min(int(_SPIN_UP_SECONDS / once) + 1, 100)):
        run()
    seconds = gpu.seconds(run, repeats)
    run()
    reading = under_load()
    block = array("f", (kernels.sum_of_chains(it, _FMA_ROUNDS) for it in range(kernels.THREADS)))
    require_same("The FP32 kernel", gpu.download(out, 4 * threads), block.tobytes() * blocks)
    gpu.free(out)
    operations = 2 * threads * kernels.CHAINS * kernels.FMAS_PER_CHAIN * _FMA_ROUNDS
    return _figure("fp32", "FP32", "TFLOPS", operations / 1e12, seconds), reading


def device_memory(gpu: Gpu, repeats: int) -> Figure:
    """Measure how fast a kernel reads device memory."""
    blocks, seed = _resident_blocks(gpu), 777
    threads = blocks * kernels.THREADS
    words_a_round = threads * kernels.LOADS * 4
    rounds = max(min(_MOST_READ_BYTES, gpu.memory()[0] // 4) // (4 * words_a_round), 1)
    count = rounds * words_a_round
    words, out = gpu.allocate(4 * count), gpu.allocate(4 * threads)
    filling = [c_uint64(words), c_uint(seed), c_uint(count // threads)]
    gpu.launch(gpu.load(kernels.FILL, "fill"), blocks, kernels.THREADS, filling)
    kernel, arguments = (
        gpu.load(kernels.SUM, "sum"),
        [c_uint64(out), c_uint64(words), c_uint(rounds)],
    )

    def run() -> None:
        for _ in range(_PASSES):
            gpu.launch(kernel, blocks, kernels.THREADS, arguments)

    seconds = gpu.seconds(run, repeats)
    total = sum(array("I", gpu.download(out, 4 * threads))) % 2**32
    require_same("Reading device memory", total, kernels.sum_of_filled(count, seed))
    gpu.free(words)
    gpu.free(out)
    return _figure("memory", "device memory", "GB/s", _PASSES * 4 * count / 1e9, seconds)


def transfers(gpu: Gpu, size: int, repeats: int) -> Iterator[Figure]:
    """Measure copies of `size` bytes in both directions, with pinned and pageable memory."""
    data, pageable = os.urandom(size), ctypes.create_string_buffer(size)
    pinned = gpu.driver.get("cuMemAllocHost_v2", c_void_p, size)
    for kind, host in (("pinned", pinned), ("pageable", ctypes.addressof(pageable))):
        yield from _round_trip(gpu, kind, host, data, repeats)
    gpu.driver.call("cuMemFreeHost", pinned)


def _round_trip(gpu: Gpu, kind: str, host: int, data: bytes, repeats: int) -> Iterator[Figure]:
    size, call = len(data), gpu.driver.call
    device = gpu.allocate(size)
    ctypes.memmove(host, data, size)
    up = gpu.seconds(lambda: call("cuMemcpyHtoD_v2", device, host, size), repeats)
    ctypes.memset(host, 0, size)
    down = gpu.seconds(lambda: call("cuMemcpyDtoH_v2", host, device, size), repeats)
    require_same(f"A copy from {kind} memory and back", ctypes.string_at(host, size), data)
    gpu.free(device)
    label = f"{size // MEGABYTE} MB" if size >= MEGABYTE else f"{size // 1000} kB"
    for direction, seconds in (("host to device", up), ("device to host", down)):
        figure = _figure(kind, f"{direction}, {kind}, {label}", "GB/s", size / 1e9, seconds)
        yield dict(figure, bytes=size)


def peer_copy(gpu: Gpu, repeats: int) -> Figure:
    """Measure a copy to the second visible GPU, which is direct if the two cards allow it."""
    data, peer = os.urandom(USUAL_TRANSFER), Gpu(gpu.driver, 1)
    destination = peer.allocate(len(data))
    gpu.activate()
    source = gpu.upload(data)
    direct = gpu.driver.get("cuDeviceCanAccessPeer", c_int, gpu.device, peer.device)
    if direct:
        gpu.driver.call("cuCtxEnablePeerAccess", peer.context, 0)
    copy = ("cuMemcpyPeer", destination, peer.context, source, gpu.context, len(data))
    seconds = gpu.seconds(lambda: gpu.driver.call(*copy), repeats)
    peer.activate()
    require_same("A copy to the next GPU", peer.download(destination, len(data)), data)
    gpu.activate()
    name = "to the next GPU, " + ("direct" if direct else "through the host")
    return _figure("peer" if direct else "pageable", name, "GB/s", len(data) / 1e9, seconds)

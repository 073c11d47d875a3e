"""Runs independent jobs: one after another, on every core, or on a Ray cluster."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from recsys_meta.errors import UserError

Result = TypeVar("Result")


def on_every_core(function: Callable[[Any], Result], inputs: Iterable[Any]) -> Iterator[Result]:
    """`function(each)` in threads, in order. Only a few results wait to be taken, which bounds the memory.

    OMP_NUM_THREADS sets the number of threads, as it does for Arrow.
    """
    import pyarrow as pa
    from threadpoolctl import threadpool_limits

    threads = pa.cpu_count()
    running: deque[Future[Result]] = deque()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        for each in inputs:
            running.append(pool.submit(function, each))
            if len(running) > threads:
                yield running.popleft().result()
        for job in running:
            yield job.result()


def spread(
    function: Callable[..., Result],
    arguments: Iterable[tuple[Any, ...]],
    ray_address: str | None = None,
    *,
    wants_gpu: bool = False,
) -> list[Result]:
    """`function(*each)` for each tuple of arguments, in order.

    Ray runs a job again when its worker dies, so a job must be safe to repeat. With `wants_gpu`, each job
    gets a GPU to itself if the cluster has any.
    """
    if ray_address is None:
        return [function(*each) for each in arguments]
    ray = _connect(ray_address)
    job = ray.remote(num_gpus=int(wants_gpu and "GPU" in ray.cluster_resources()))(_call)
    try:
        shared = ray.put(function)  # with whatever data it holds: sent to each node once
        return ray.get([job.remote(shared, each) for each in arguments])
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error


def _call(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return function(*arguments)


def _connect(address: str) -> Any:
    try:
        import ray
    except ModuleNotFoundError:
        raise UserError('--ray needs Ray: pip install ".[ray]"') from None
    if address in ("", "local"):  # Ray would start one that is open to the network and asks cloud metadata
        raise UserError("--ray takes the address of a cluster that you have started, or auto")
    if not ray.is_initialized():
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            ray.shutdown()
            if "version mismatch" in str(error).lower():
                found = " ".join(str(error).split())
                raise UserError(f"install the cluster's versions of Ray and Python here. {found}") from None
            raise UserError(f"no Ray cluster answers at {address}: {error}") from None
    return ray

"""What the package needs of JAX's private modules, which any release of JAX may change."""

from functools import partial

from jax._src import distributed, xla_bridge  # noqa: TID251
from jax._src.lib import _jax  # noqa: TID251


def has_started() -> bool:
    return xla_bridge.backends_are_initialized()


def start_gloo(address: str) -> None:
    """Has the CPU's collectives listen at this address, once the processes have joined."""
    gloo = _jax.make_gloo_tcp_collectives(distributed.global_state.client, hostname=address)
    factory = partial(xla_bridge.make_cpu_client, collectives=gloo)
    xla_bridge.register_backend_factory("cpu", factory, priority=0, fail_quietly=False)

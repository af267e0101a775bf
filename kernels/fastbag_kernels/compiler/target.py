"""The processor that kernels are compiled for."""

from llvmlite import binding
from numba import config


def cpu_name() -> str:
    return config.CPU_NAME or binding.get_host_cpu_name()


def cpu_features() -> list[str]:
    listed = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return [name[1:] for name in listed.split(",") if name.startswith("+")]

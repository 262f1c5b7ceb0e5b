"""Where tests put device arrays: on a GPU, by the library that SEPARATRIX_GPU names, or a mock."""

import os

import numpy as np

LIBRARY = os.environ.get("SEPARATRIX_GPU", "")


def on_device(array):
    if LIBRARY == "cupy":
        import cupy

        return cupy.asarray(array)
    if LIBRARY == "torch":
        import torch

        return torch.tensor(np.ascontiguousarray(array), device="cuda")
    if LIBRARY == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        return jax.device_put(np.array(array), jax.devices("gpu")[0])
    import array_api_strict as strict

    return strict.asarray(array, device=strict.Device("device1"))


def on_host(array):
    if LIBRARY == "cupy":
        return array.get()
    if LIBRARY == "torch":
        return array.cpu().numpy()
    return np.asarray(array) if LIBRARY else np.from_dlpack(array, device="cpu")

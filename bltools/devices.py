"""What `--device` means. Asking about the CPU does not import torch."""

from bltools.errors import InputError, choice

DEVICES = ("auto", "cpu", "cuda")


def network_device(device: str) -> str:
    """`cpu` or `cuda`. `auto` takes a GPU if there is one."""
    device = choice("device", device, DEVICES)
    if device == "cpu":
        return device
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if device == "cuda":
        raise InputError(f"--device is cuda, but torch {torch.__version__} finds no CUDA GPU; use --device cpu")
    return "cpu"


def simulation_device(device: str) -> str | None:
    """`cuda` if that is asked for by name, else None. `auto` keeps to the CPU, whose results repeat bit for bit."""
    return network_device(device) if choice("device", device, DEVICES) == "cuda" else None

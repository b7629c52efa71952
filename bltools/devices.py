"""What `--device` means. Asking about the CPU does not import torch."""

from bltools.errors import InputError, choice


def pick_device(device: str, *, prefer_gpu: bool) -> str:
    """`cpu` or `cuda`. `auto` takes a GPU that is present, for the work that `prefer_gpu`."""
    device = choice("device", device, ("auto", "cpu", "cuda"))
    if device == "cpu" or (device == "auto" and not prefer_gpu):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if device == "cuda":
        raise InputError(f"--device is cuda, but torch {torch.__version__} finds no CUDA GPU; use --device cpu")
    return "cpu"

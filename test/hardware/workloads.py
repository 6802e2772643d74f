"""The PyTorch workloads of hardware-check: workloads.py NAME SECONDS cuda|cpu.

They keep to old, common parts of Python and PyTorch, and to about 1 GiB of GPU memory.
"""

import json
import sys
import time
from typing import Callable, Dict

try:
    import torch
except ImportError as error:
    sys.exit(f"cannot import torch ({error})")

Step = Callable[[], None]
WARM_UP_S = 0.5


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def training(device: torch.device, width: int, batch: int, dtype: torch.dtype) -> Step:
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(width, width), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).to(device=device, dtype=dtype)
    inputs = torch.randn(batch, width, device=device, dtype=dtype)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        optimizer.zero_grad()
        model(inputs).float().pow(2).mean().backward()
        optimizer.step()

    return step


def small(device: torch.device) -> Step:
    """Tiny kernels, so the pace is set by launches: where a sampler that holds the driver's lock hurts most."""
    return training(device, 256, 64, torch.float32)


def healthy(device: torch.device) -> Step:
    """Large half-precision layers, which fill the SMs and the tensor cores."""
    on_gpu = device.type == "cuda"
    train = training(device, 4096, 8192, torch.float16) if on_gpu else training(device, 512, 256, torch.float32)

    def step() -> None:
        for _ in range(4):
            train()
        wait_for(device)

    return step


def starved(device: torch.device) -> Step:
    """The same steps, waiting four times as long for a busy CPU."""
    train = healthy(device)
    train()  # the first is slow

    def step() -> None:
        began = time.perf_counter()
        train()
        until = began + 5 * (time.perf_counter() - began)
        while time.perf_counter() < until:
            pass

    return step


def spinning(device: torch.device) -> Step:
    """One thread that counts cycles, as a hung collective does."""
    if device.type != "cuda":
        return lambda: time.sleep(0.05)
    torch.zeros(1, device=device)

    def step() -> None:
        for _ in range(4):
            torch.cuda._sleep(50_000_000)
        wait_for(device)

    return step


def profiled(device: torch.device) -> Step:
    """Steps under torch.profiler, which starts once CUDA is running and must see kernels every time."""
    spin = spinning(device)
    spin()

    def step() -> None:
        with torch.profiler.profile() as profile:
            spin()
        if device.type == "cuda" and not any("spin_kernel" in event.name for event in profile.events()):
            sys.exit("torch.profiler saw no kernel")

    return step


def load(device: torch.device) -> Step:
    """Steady training and copies, unequal in the two directions, so that swapped or mis-scaled readings show."""
    on_gpu = device.type == "cuda"
    train = training(device, 4096, 2048, torch.float16) if on_gpu else small(device)
    size = 32 << 20 if on_gpu else 1 << 20
    host = torch.zeros(size, dtype=torch.uint8, pin_memory=on_gpu)
    local = torch.zeros(size, dtype=torch.uint8, device=device)
    peer = torch.zeros(size, dtype=torch.uint8, device="cuda:1") if on_gpu and torch.cuda.device_count() > 1 else None

    def step() -> None:
        train()
        local.copy_(host, non_blocking=True)
        host[: size // 4].copy_(local[: size // 4], non_blocking=True)
        if peer is not None:
            peer.copy_(local, non_blocking=True)
        wait_for(device)

    return step


WORKLOADS: Dict[str, Callable[[torch.device], Step]] = {
    w.__name__: w for w in (small, healthy, starved, spinning, profiled, load)
}


def repeat(step: Step, seconds: float, device: torch.device) -> Dict[str, float]:
    began_unix, began, steps = time.time(), time.perf_counter(), 0
    while steps == 0 or time.perf_counter() - began < seconds:
        step()
        steps += 1
    wait_for(device)
    return {"began_unix": began_unix, "seconds": time.perf_counter() - began, "steps": steps}


def main(name: str, seconds: str, device_type: str) -> None:
    if device_type == "cuda" and not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} sees no GPU")
    device = torch.device(device_type)
    step = WORKLOADS[name](device)
    step()  # loads the kernels, which can take longer than the warm-up
    repeat(step, WARM_UP_S, device)
    print("hardware-check ready", flush=True)
    measured = repeat(step, float(seconds), device)
    model = torch.cuda.get_device_name(device) if device_type == "cuda" else "the CPU"
    print("hardware-check result", json.dumps({"torch": str(torch.__version__), "device": model, **measured}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A DDP job on the CPU, for srun or torchrun, with a fault to choose. Each rank's simulated card follows it."""

import argparse
import functools
import os
import threading
import time
from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset

WORKING = "96 power=620 sm=85 tensor=57 mem_util=54"
IDLE = "0 power=75 sm=0 tensor=0 mem_util=0"
# A collective's kernel spins while it waits for a peer.
SPINNING = "100 power=125 sm=12 tensor=0 mem_util=0"

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=6, help="the least time to train")
parser.add_argument("--steps", type=int, default=20, help="the fewest steps")
parser.add_argument("--kernel", type=float, default=0.25, help="seconds that a step keeps the card busy")
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--decode", type=float, default=0, help="CPU seconds for each batch")
parser.add_argument("--data", help="a file to read for each batch")
parser.add_argument("--log-mib", type=int, default=0, help="memory that each step takes")
parser.add_argument("--leak", action="store_true", help="keep that memory")
parser.add_argument("--sleep", type=float, default=0, help="seconds that the last rank's checkpoint takes")
parser.add_argument("--deadlock", action="store_true", help="its checkpoint waits for a lock that it holds")
args = parser.parse_args()
checkpoint_lock = threading.Lock()


@functools.cache
def own_card() -> str:
    """The one that torchrun gave, or else the one that the task's cgroup does not deny."""
    if "LOCAL_RANK" in os.environ:
        return os.environ["LOCAL_RANK"]
    for card in "0123":
        try:
            os.close(os.open(os.path.join(os.environ["NVMLSIM_DEV"], "nvidia" + card), os.O_RDONLY))
        except PermissionError:
            continue
        except OSError:  # allowed, but no driver is behind it
            pass
        return card
    raise RuntimeError("the task has no card")


def appear_on_card() -> None:
    """Puts this process in the card's process list, as making a CUDA context would."""
    if "NVMLSIM_PROCESSES" in os.environ:
        open(os.path.join(os.environ["NVMLSIM_PROCESSES"], f"{own_card()}.{os.getpid()}.60000"), "w").close()


def show(load: str) -> None:
    path = os.path.join(os.environ["NVMLSIM_UTIL"], own_card())
    with open(path + ".new", "w") as file:
        file.write(load)
    os.replace(path + ".new", path)


class Batches(IterableDataset):
    def __iter__(self) -> Iterator[torch.Tensor]:
        while True:
            if args.data:
                with open(args.data, "rb", buffering=0) as file:
                    file.read(128 << 10)
            until = time.thread_time() + args.decode
            while time.thread_time() < until:
                sum(range(10_000))
            yield torch.randn(32, 8)


def fetch_beside_kernel(batches: Iterator[torch.Tensor]) -> torch.Tensor:
    """The card works on while the next batch is fetched, and falls idle if that takes longer."""
    ends = time.monotonic() + args.kernel
    kernel = threading.Timer(args.kernel, show, [IDLE])
    kernel.start()
    batch = next(batches)
    kernel.cancel()
    kernel.join()
    time.sleep(max(0, ends - time.monotonic()))
    return batch


def save_checkpoint() -> None:
    show(IDLE)
    time.sleep(args.sleep)
    with checkpoint_lock:
        if args.deadlock:
            checkpoint_lock.acquire()


def agree(go_on: bool) -> bool:
    votes = torch.tensor([float(go_on)])
    waiting = threading.Timer(1, show, [SPINNING])
    waiting.start()
    dist.all_reduce(votes)
    waiting.cancel()
    waiting.join()
    return votes.item() > 0


def train() -> None:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    batches = iter(DataLoader(Batches(), batch_size=None, num_workers=args.workers))
    x, history, step, go_on = next(batches), [], 0, True
    dist.barrier()
    began = time.monotonic()
    while go_on:
        show(WORKING)
        loss = torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if not args.leak:
            history.clear()
        history.append(b"x" * (args.log_mib << 20))
        x, step = fetch_beside_kernel(batches), step + 1
        show(WORKING)
        go_on = agree(step < args.steps or time.monotonic() - began < args.seconds)
    if dist.get_rank() == dist.get_world_size() - 1 and (args.sleep or args.deadlock):
        save_checkpoint()
    agree(False)
    show(IDLE)
    print(f"rank {dist.get_rank()} trained for {step} steps, to a loss of {loss.item():.2g}", flush=True)


def join_ranks() -> None:
    if "LOCAL_RANK" in os.environ:
        dist.init_process_group("gloo")
        return
    dist.init_process_group(
        "gloo",
        init_method=f"tcp://n1:{29500 + int(os.environ['SLURM_JOB_ID'])}",
        rank=int(os.environ["SLURM_PROCID"]),
        world_size=int(os.environ["SLURM_NTASKS"]),
    )


if __name__ == "__main__":
    join_ranks()
    appear_on_card()
    train()
    dist.destroy_process_group()
    os._exit(0)  # unloading PyTorch takes a second

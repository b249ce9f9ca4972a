"""A tiny model on made-up data, on the CPU. Each flag plants one cause of slowness."""

import argparse
import itertools
import time
from pathlib import Path

import torch
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("output", type=Path)
parser.add_argument("--cause", choices=["none", "loader", "checkpoints", "start", "wider"], default="none")
arguments = parser.parse_args()
STEPS, BATCH, WIDTH = 100, 256, 512


class Batches(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            time.sleep(0.03 if arguments.cause == "loader" else 0.002)
            yield torch.randn(BATCH, WIDTH)


def train_on(batch: torch.Tensor) -> float:
    loss = torch.nn.functional.mse_loss(model(batch), batch)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


time.sleep(4 if arguments.cause == "start" else 0)
torch.set_num_threads(1)
hidden = 3072 if arguments.cause == "wider" else 1024
model = torch.nn.Sequential(torch.nn.Linear(WIDTH, hidden), torch.nn.GELU(), torch.nn.Linear(hidden, WIDTH))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = iter(torch.utils.data.DataLoader(Batches(), batch_size=None))

with SummaryWriter(arguments.output) as writer:
    for step, batch in enumerate(itertools.islice(batches, STEPS), start=1):
        writer.add_scalar("loss", train_on(batch), step)
        if step % 25 == 10:
            torch.save(model.state_dict(), arguments.output / "checkpoint.pt")
            time.sleep(1 if arguments.cause == "checkpoints" else 0)
(arguments.output / "checkpoint.pt").unlink()

# The profiler slows the steps that it records, so it gets a few of its own.
schedule = torch.profiler.schedule(wait=0, warmup=1, active=4, repeat=1)
with torch.profiler.profile(schedule=schedule) as profile:
    for _ in range(5):
        train_on(next(batches))
        profile.step()
profile.export_chrome_trace(str(arguments.output / "trace.json.gz"))

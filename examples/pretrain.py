"""Pre-trains a tiny byte-level model on a streamed mixture, and resumes on any number of ranks that divides 4.

torchrun --nproc-per-node 4 examples/pretrain.py STEPS CHECKPOINT SOURCE SOURCE SOURCE
"""

import os
import sys

import numpy as np
import torch
import torch.distributed as distributed

import nock

steps, checkpoint, *sources = sys.argv[1:]
distributed.init_process_group("gloo")
rank, world_size = distributed.get_rank(), distributed.get_world_size()


def packed(source):
    rows = nock.load(source, split="train", streaming=True).shuffle(seed=0).filter(lambda row: len(row["text"]) > 20)
    return rows.map(lambda row: np.frombuffer(row["text"].encode(), np.uint8)).repeat().pack(65, separator=256)


mixture = nock.Dataset.mix([packed(source) for source in sources], [0.6, 0.3, 0.1])
batches = iter(mixture.distributed_batch(16, world_size, rank, lanes=4).take(int(steps)).prefetch().to_torch())

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Embedding(257, 32), torch.nn.Linear(32, 257))
if os.path.exists(checkpoint):
    saved = torch.load(checkpoint)
    model.load_state_dict(saved["model"])
    batches.load_state_dict(saved["data"], strict=False)  # The number of steps may have grown.

shared, optimizer = torch.nn.parallel.DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 1.0)
for batch in batches:
    tokens = batch["tokens"].long()
    loss = torch.nn.functional.cross_entropy(shared(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    distributed.all_reduce(total := loss.detach())
    if rank == 0:
        print(f"loss {total / world_size:.4f}")

distributed.all_gather_object(states := [None] * world_size, batches.state_dict())
if rank == 0:
    torch.save({"model": model.state_dict(), "data": states}, checkpoint)
distributed.destroy_process_group()

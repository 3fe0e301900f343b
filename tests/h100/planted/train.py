"""Trains a transformer for 150 steps, and prints how long all but the first took: `train.py WORKERS`."""

import sys
import time

import torch
import work
from torch import nn

STEPS, BATCH, TOKENS, VOCABULARY, WIDTH = 150, 16, 1024, 8192, 2048
WORDS = [b"%d" % (number**18) for number in range(1000, 6000)]


def tokenise(words):
    tokens = []
    for word in words:
        token = 0
        for byte in word:
            token = (31 * token + byte) % VOCABULARY
        tokens.append(token)
    return tokens


class Documents(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS * BATCH

    def __getitem__(self, _):
        return torch.tensor(tokenise(WORDS)[:TOKENS])


model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH, device="cuda"), work.encoder(WIDTH, 6))
inputs = torch.zeros(BATCH, TOKENS, dtype=torch.long, device="cuda")
step = work.training(model, inputs)
ends = []
for batch in torch.utils.data.DataLoader(Documents(), BATCH, num_workers=int(sys.argv[1])):
    inputs.copy_(batch)
    step()
    ends.append(time.time())
print(f"{ends[-1] - ends[0]:.2f}")

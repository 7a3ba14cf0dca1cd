"""Prints the texts that a core encodes in a second, for each list of batches on its input."""

import json
import sys
import time

import torch
from sentence_transformers import SentenceTransformer

torch.set_num_threads(1)
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
model.encode(["warming up"])
for batches in json.load(sys.stdin):
    started = time.process_time()
    for batch in batches:
        model.encode(batch)
    print(sum(map(len, batches)) / (time.process_time() - started))

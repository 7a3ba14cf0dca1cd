"""Answers the questions on standard input with kserve, in an environment of its own."""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferInput, InferRequest
from kserve.protocol.infer_type import RequestedOutput
from kserve.utils.numpy_codec import from_np_dtype


async def ask(client, name, version, tensors, raw):
    inputs = []
    for key, values in tensors.items():
        array = np.array(values, object if isinstance(values[0], str) else None)
        inputs.append(InferInput(key, list(array.shape), from_np_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array, binary_data=raw)
    outputs = [RequestedOutput("predict"), RequestedOutput("predict_proba")]
    request = InferRequest(name, inputs, request_outputs=outputs, model_version=version)
    labels, chances = (output.as_numpy() for output in (await client.infer(request)).outputs)
    return [[x.decode() if isinstance(x, bytes) else x for x in labels[:, 0]], chances.tolist()]


async def main():
    client = InferenceGRPCClient(sys.argv[1])
    assert await client.is_server_live() and await client.is_server_ready()
    answers = []
    for question in json.load(sys.stdin):
        assert await client.is_model_ready(question[0])
        answers.append(await ask(client, *question, raw=True))
        assert answers[-1] == await ask(client, *question, raw=False)
    json.dump(answers, sys.stdout)


asyncio.run(main())

"""Answers the questions on standard input with tritonclient, in an environment of its own."""

import json
import sys

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import np_to_triton_dtype

client = triton.InferenceServerClient(sys.argv[1])
assert client.is_server_live() and client.is_server_ready()
assert client.get_server_metadata().name == "separatrix"
answers = []
for name, version, tensors in json.load(sys.stdin):
    assert client.is_model_ready(name, version)
    inputs = []
    for key, values in tensors.items():
        array = np.array(values, object if isinstance(values[0], str) else None)
        inputs.append(triton.InferInput(key, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array)
    described = client.get_model_metadata(name, version).outputs
    outputs = [triton.InferRequestedOutput(output.name) for output in described]
    result = client.infer(name, inputs, version, outputs)
    labels = [label.decode() for label in result.as_numpy("predict")[:, 0]]
    answers.append([labels, result.as_numpy("predict_proba").tolist()])
json.dump(answers, sys.stdout)

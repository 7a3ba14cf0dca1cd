"""A scikit-learn model on Triton, with its dynamic batching."""

import sys
from typing import Any

import joblib
import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

estimator = joblib.load("linear/model.joblib")


@batch
def infer(x: Any) -> dict[str, Any]:
    return {"predict": estimator.predict(x)[:, None]}


config = TritonConfig(
    grpc_address="127.0.0.1", grpc_port=int(sys.argv[1]), allow_http=False, allow_metrics=False
)
with Triton(config=config) as triton:
    inputs = [Tensor(name="x", dtype=np.float64, shape=(-1,))]
    outputs = [Tensor(name="predict", dtype=np.int64, shape=(1,))]
    triton.bind("linear", infer, inputs, outputs, config=ModelConfig(max_batch_size=4096))
    triton.serve()

"""A scikit-learn model on KServe's model server, without its log line for each call."""

import logging
import sys

import joblib
import kserve
import uvicorn
from grpc.aio._server import Server
from kserve.utils.utils import get_predict_input, get_predict_response

estimator = joblib.load("linear/model.joblib")


class Linear(kserve.Model):
    def predict(self, payload: kserve.InferRequest, headers: object = None) -> kserve.InferResponse:
        return get_predict_response(
            payload, estimator.predict(get_predict_input(payload)), "linear"
        )


def keep_to_loopback() -> None:
    """KServe has no setting for its addresses, and listens on all of them."""
    listen, configure = Server.add_insecure_port, uvicorn.Config
    Server.add_insecure_port = lambda self, at: listen(self, at.replace("[::]", "127.0.0.1"))
    uvicorn.Config = lambda *given, **named: configure(*given, **named | {"host": "127.0.0.1"})


if __name__ == "__main__":
    keep_to_loopback()
    grpc_port, http_port = map(int, sys.argv[1:3])
    model = Linear("linear")
    model.ready = True
    logging.disable(logging.INFO)
    kserve.ModelServer(http_port, grpc_port, enable_latency_logging=False).start([model])

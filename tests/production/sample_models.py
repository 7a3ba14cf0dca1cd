"""One small model of every algorithm, stage and encoding, and rows to ask them."""

import numpy as np

from separatrix.wire.params import ALGORITHMS
from tests import tiny_encoders
from tests.textbook import blobs

X, Y = blobs(24, 3)
X = np.abs(X).round(2)
TABLE = {
    "mass": [None, *X[1:, 0].tolist()],
    "wood": ["oak", "pine", "elm"] * 8,
    "dry": [True, False] * 12,
    "felled": [f"2024-03-{day:02}" for day in range(1, 25)],
    "note": [f"plank {n} is {'very knotty' if n % 3 else '很直'} and long" for n in range(24)],
}
# Parties of three rows, which share a label and their first four columns.
_RANDOM = np.random.default_rng(0)
_PARTIES = _RANDOM.integers(8, size=(5 * len(Y), 4))
PARTIES = np.column_stack([np.tile(_PARTIES, (3, 1)), _RANDOM.random(3 * len(_PARTIES)).round(2)])
TICKETS = tiny_encoders.tickets(24)[0] | {"desk": [f"desk {n % 20}" for n in range(24)]}
_PRETRAINED = {"columns": {"text": "text"}, "text": {"encoder": "tiny", "characters": 0}}
_RULES = {"calibrate": True, "decide": {"costs": {0: {1: 5}}}, "abstain": {"below": 0.6}}
_SMALL = {"random_forest": {"trees": 3}, "gradient_boosting": {"rounds": 2}, "mlp": {"hidden": [4]}}
# Each model's name, and its rows, algorithm, parameters and options.
SAMPLES = {name: (X, name, _SMALL.get(name), {}) for name in ALGORITHMS if name != "auto"} | {
    "table": (TABLE, "logistic", None, {"scale": "standard", "columns": {"note": "text"}}),
    "scaled": (X, "knn", {"index": "tree"}, {"scale": "minmax"}),
    "dual": (X, "perceptron", {"kernel": "rbf", "multiclass": "ovo"}, {}),
    "calibrated": (X, "svm", {"probability": True}, {}),
    "counts": (X, "naive_bayes", {"distribution": "multinomial"}, {}),
    "presence": (X, "naive_bayes", {"distribution": "bernoulli", "binarize": 1}, {}),
    "vectors": ({"shape": X.tolist()}, "logistic", None, {}),
    "blend": (PARTIES, "auto", {"time_budget": 3000}, {"folds": 2}),
    "decided": (X, "lda", None, _RULES | {"validation": 0.25}),
    "splines": (X, "logistic", None, {"scale": "splines", "missing": [str(X[0, 0])]}),
    "rates": (TICKETS, "gradient_boosting", {"rounds": 2}, {"columns": {"desk": "category"}}),
    "sentences": (TICKETS, "nearest_centroid", None, _PRETRAINED),
}


def train_samples(client, scratch):
    client.add_encoder("tiny", tiny_encoders.write(scratch / "tiny"), exact=True)
    for name, (rows, algorithm, params, options) in SAMPLES.items():
        labels = Y if isinstance(rows, dict) else np.resize(Y, len(rows))
        client.train(name, rows, labels, algorithm, params, **options)

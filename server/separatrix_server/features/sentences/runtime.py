"""A sentence encoder that is loaded and checked: its tokenizer, its network and its pooling."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
from tokenizers import Tokenizer, Truncation

from separatrix_server.errors import InvalidInput
from separatrix_server.features.sentences.graph import checked, quantise
from separatrix_server.features.sentences.parts import Parts
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import blocks, in_threads

# Unless this is set before it is imported, onnxruntime reports its use to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_POOLED_OUTPUT, _TOKEN_OUTPUTS = "sentence_embedding", ("last_hidden_state", "token_embeddings")
_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_ELEMENTS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
# Both are round figures. Longer batches need more memory and no longer fit the caches. A text is
# cut to so many characters for each token before it is read, which bounds the tokenizer's work.
_BATCH_TOKENS, _CHARACTERS_FOR_EACH_TOKEN = 384, 32
# The most that rounding may move the samples' vectors, as a share of their variance. e5-small-v2
# gave 0.019, and all-MiniLM-L6-v2 0.017 with no loss of accuracy on Banking77. The margin is a
# guess.
_MOST_ERROR = 0.04
_SAMPLES = (
    "My card has not arrived yet, and I ordered it two weeks ago.",
    "How do I change the delivery address?",
    "The app crashes with error 502 whenever I open the settings page.",
    "Thanks, that worked!",
    "Ich möchte meine Bestellung stornieren.",
    "¿Cuándo llega mi reembolso?",
)


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    """These libraries have no common class of errors."""
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise InvalidInput(f"the encoder's {what}: {cause}", "INVALID_ENCODER") from None


def _session(graph: bytes) -> onnxruntime.InferenceSession:
    checked(graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # batches are spread over the cores, as all other work is
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # they never give back
    options.log_severity_level = 4
    # Otherwise bytes that also look like its other format would be read as that, unchecked.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], read_config_from_model=False
    )


class Runtime:
    """A loaded tokenizer and network, which many threads may call."""

    def __init__(self, parts: Parts) -> None:
        self._settings = settings = parts.settings
        with _refusing("tokenizer cannot be read"):
            tokenizer = Tokenizer.from_str(parts.tokenizer.decode())
            tokenizer.padding, tokenizer.truncation = None, Truncation(settings.max_tokens)
            self._tokenizer = tokenizer.compile()
            # The prefix's tokens, less the one that closes a text.
            self._unpooled = 0 if settings.pools_prefix else max(0, len(self._tokens("")) - 1)
        with _refusing("ONNX model cannot be used"):
            self._session = _session(parts.graph)
            self._inputs, self._output = self._input_types(), self._output_name()
            self.width, self._batch_tokens = self._try_out()

    def _input_types(self) -> dict[str, type]:
        found = {each.name: each.type for each in self._session.get_inputs()}
        if _INPUTS[0] not in found or found.keys() - _INPUTS or {*found.values()} - {*_ELEMENTS}:
            raise InvalidInput(f"it takes {', '.join(found)}, and not a text's integer input_ids")
        return {name: _ELEMENTS[element] for name, element in found.items()}

    def _output_name(self) -> str:
        names = [output.name for output in self._session.get_outputs()]
        if self._settings.pooling == "graph":
            if _POOLED_OUTPUT not in names:
                raise InvalidInput(
                    f"it has no output {_POOLED_OUTPUT}, so its last layers were not exported. "
                    "To do without them, choose a pooling"
                )
            return _POOLED_OUTPUT
        if names == ["logits"]:
            raise InvalidInput("it gives logits. Export it for feature extraction")
        return next((name for name in _TOKEN_OUTPUTS if name in names), names[0])

    def _try_out(self) -> tuple[int, int]:
        """Run the extremes. Returns a vector's width, and how many tokens a batch may have."""
        highest = max(self._tokenizer.get_vocab().values())
        width = self._run(np.full((1, self._settings.max_tokens), highest)).shape[1]
        if self._settings.width not in (0, width):
            raise InvalidInput(f"its vectors have {width} numbers, and not as many as it says")
        for length in 3, 7:
            ids = np.random.default_rng(0).integers(highest + 1, size=(3, length))
            alone = np.concatenate([self._run(row[None]) for row in ids])
            try:
                is_independent = np.array_equal(self._run(ids), alone)
            except Exception:  # it was exported for one text at a time
                is_independent = False
            if not is_independent:
                return width, 1
        return width, _BATCH_TOKENS

    def _tokens(self, text: str) -> Sequence[int]:
        settings = self._settings
        text = settings.prefix + text[: _CHARACTERS_FOR_EACH_TOKEN * settings.max_tokens].strip()
        return self._tokenizer.encode(text.lower() if settings.lower_case else text).ids

    def _pooled(self, output: Array) -> Array:
        pooling = self._settings.pooling
        if pooling == "graph":
            return output
        if pooling in ("cls", "last"):
            return output[:, 0 if pooling == "cls" else -1]
        tokens = output[:, min(self._unpooled, output.shape[1] - 1) :]
        return tokens.max(axis=1) if pooling == "max" else tokens.mean(axis=1, dtype=np.float64)

    def _run(self, ids: Array) -> Array:
        """Unit vectors for (texts, tokens) ids."""
        positions = np.broadcast_to(np.arange(ids.shape[1]), ids.shape)
        arrays: list[Array] = [ids, np.ones_like(ids), np.zeros_like(ids), positions]
        given = dict(zip(_INPUTS, arrays, strict=True))
        feed: dict[str, Array] = {
            name: given[name].astype(kind, order="C") for name, kind in self._inputs.items()
        }
        (output,) = self._session.run([self._output], feed)
        leading = ids.shape[:1] if self._settings.pooling == "graph" else ids.shape
        if output.shape[:-1] != leading or not output.size or not np.isfinite(output).all():
            each = "text" if len(leading) == 1 else "token"
            raise InvalidInput(f"its output {self._output} is not a finite vector for each {each}")
        vectors = np.ascontiguousarray(self._pooled(output), np.float64)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32)

    def vectors(self, texts: Sequence[str]) -> Array:
        """(texts, width) float32, each of unit length, or zeros for a blank text.

        Only texts with as many tokens share a batch. So no work goes on padding, and no text's
        vector depends on the others.
        """
        vectors = np.zeros((len(texts), self.width), np.float32)
        with _refusing("model failed on a text"):
            tokens = [self._tokens(text) if text.strip() else () for text in texts]
            by_length = defaultdict(list)
            for row, ids in enumerate(tokens):
                by_length[len(ids)].append(row)
            by_length.pop(0, None)
            batches = [
                rows[block]
                for length, rows in by_length.items()
                # A product with one row has a kernel of its own, which rounds differently.
                for block in blocks(len(rows), self._batch_tokens // length if length > 1 else 1)
            ]

            def encode(rows: list[int]) -> None:
                vectors[rows] = self._run(np.array([tokens[row] for row in rows], np.int64))

            in_threads(encode, batches)
        return vectors


def prepared(parts: Parts, exact: bool) -> Parts:
    """A new encoder as it is to be stored: checked, and rounded if that changes it little."""
    runtime = Runtime(parts)
    parts = parts._replace(settings=replace(parts.settings, width=runtime.width))
    vectors = runtime.vectors(_SAMPLES)
    del runtime
    if not np.ptp(vectors, axis=0).any():
        raise InvalidInput("the encoder gives every text the same vector", "INVALID_ENCODER")
    if not exact and (graph := quantise(parts.graph)):
        rounded = Parts(replace(parts.settings, int8=True), graph, parts.tokenizer)
        with suppress(InvalidInput):
            errors = Runtime(rounded).vectors(_SAMPLES) - vectors
            if np.square(errors).mean() <= _MOST_ERROR * vectors.var(axis=0).mean():
                return rounded
    return parts

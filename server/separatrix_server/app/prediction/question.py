"""What a call asks of one version, what that costs, and its answer."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from separatrix_server.app.model_cache import Loaded
from separatrix_server.app.monitoring.traffic.sampling import Draw
from separatrix_server.app.prediction import routing
from separatrix_server.app.registry.usage import Output
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.blocks import joined, map_blocks, row_needs
from separatrix_server.predictor.predictor import Answer, Predictor, slice_rows
from separatrix_server.predictor.top import answer_with_top, top_count

# The most that a light call costs, in the unit of `row_cost` with one more for each byte that it
# makes: about a millisecond, and 2 MB.
_LIGHT_COST = 2_000_000
_COST_OF_A_JSON_BYTE = 16  # for each byte of a reply: a number of eight takes some 60 ns to spell

TakeTurn: TypeAlias = Callable[[], None]


class Question(NamedTuple):
    rows: Rows
    scores: bool = False
    probabilities: bool = False
    top: int = 0  # how many of each row's best classes to give
    monitored: bool = True
    ids: Array | None = None  # (rows,) their keys

    def part(self, rows: slice) -> "Question":
        ids = None if self.ids is None else self.ids[rows]
        return self._replace(rows=slice_rows(self.rows, rows), ids=ids)

    def at(self, positions: Array | None) -> "Question":
        if positions is None:
            return self
        ids = None if self.ids is None else self.ids[positions]
        return self._replace(rows=routing.rows_at(self.rows, positions), ids=ids)


def output_of(model: Loaded, question: Question) -> Output:
    """What a question asks for. The top classes come with probabilities, if the model has any."""
    wanted = question.probabilities or (question.top and model.predictor.has_probabilities)
    return "probabilities" if wanted else "labels"


def answer_bytes(model: Loaded, question: Question) -> int:
    """An upper bound on the size of the answer to one row."""
    columns = len(model.predictor.classes) * (question.scores + question.probabilities)
    labels = 1 + top_count(model.predictor, question.top)
    return labels * (model.predictor.longest_label + 20) + 8 * columns


def kept_bytes(model: Loaded, question: Question, rows: int) -> int:
    """The memory of the scores that are collected for the sake of ids, in blocks and joined."""
    return 0 if question.ids is None else 2 * 8 * rows * len(model.predictor.classes)


def answer_at_once(
    model: Loaded, question: Question, draw: Draw | None, first_row: int = 0
) -> Answer:
    """Answer the rows in one block.

    A draw takes the scores of its rows, which cost nothing and give the probabilities. A question
    with ids gets its scores too, since they are to be kept.
    """
    rows, probabilities, top = question.rows, question.probabilities, question.top
    wanted = question.scores or question.ids is not None
    scores = wanted or draw is not None
    if top:
        answer = answer_with_top(model.predictor, rows, scores, probabilities, top, first_row)
    else:
        answer = model.predictor.answer(rows, scores, probabilities, first_row)
    if draw is None or answer.scores is None:
        return answer
    draw.keep_scores(answer.scores, first_row)
    return answer if wanted else answer._replace(scores=None)


def is_light(predictor: Predictor, cost: float) -> bool:
    """Whether work needs no budget. A sentence encoder's does, since it grows with the text."""
    return cost <= _LIGHT_COST and not predictor.encoding_cost


def _dense_row_cost(predictor: Predictor) -> int:
    """The cost of a row if it is dense, which is known without a look at the rows."""
    return predictor.row_cost + 8 * (predictor.features + len(predictor.classes))


def needs_no_turn(predictor: Predictor, count: int, reply_bytes: int) -> bool:
    """Whether a call is light. One row counts as free: a turn would cost more than its answer."""
    cost = 0 if count == 1 else count * _dense_row_cost(predictor) + reply_bytes
    return is_light(predictor, cost)


def is_brief(model: Loaded, question: Question, count: int) -> bool:
    """Whether an event loop may answer. One row is not, of a heavy model or of an untried one."""
    predictor, writing = model.predictor, _COST_OF_A_JSON_BYTE * answer_bytes(model, question)
    return model.has_answered and (
        is_light(predictor, count * (_dense_row_cost(predictor) + writing))
        or is_light(predictor, count * (sum(row_needs(predictor, question.rows)) + writing))
    )


def answer_in_turns(
    model: Loaded, question: Question, take_turn: TakeTurn, draw: Draw | None, first_row: int = 0
) -> Answer:
    def answer(block: Rows, start: int) -> Answer:
        return answer_at_once(model, question._replace(rows=block), draw, first_row + start)

    answers = map_blocks(model.predictor, question.rows, answer, take_turn)
    return Answer(*joined(list(answers)))

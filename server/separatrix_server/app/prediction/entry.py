"""The one entry to prediction.

A call picks its version, or during a rollout a side for each row. Each version's rows are then
admitted, answered and counted, and their answers are kept if they have ids.
"""

from collections.abc import Iterable, Iterator, Sequence
from random import random
from time import perf_counter
from typing import TypeAlias

from separatrix.v1.model_pb2 import Evaluation
from separatrix_server.app.admission import Lane
from separatrix_server.app.budget import Caller
from separatrix_server.app.metrics import ROWS_PREDICTED
from separatrix_server.app.model_cache import Loaded, ModelCache
from separatrix_server.app.monitoring.feedback.answer_log import AnswerLog
from separatrix_server.app.monitoring.feedback.shadow import Repeat, Shadows
from separatrix_server.app.monitoring.traffic.counting import Traffic
from separatrix_server.app.monitoring.traffic.sampling import Draw
from separatrix_server.app.prediction import routing
from separatrix_server.app.prediction.candidates import Candidates
from separatrix_server.app.prediction.question import (
    Question,
    TakeTurn,
    answer_at_once,
    answer_bytes,
    answer_in_turns,
    is_brief,
    is_light,
    kept_bytes,
    needs_no_turn,
    output_of,
)
from separatrix_server.app.prediction.reasons import REPLY_BYTES, for_one_reply, in_replies
from separatrix_server.app.prediction.routing import Portion, Routed
from separatrix_server.app.registry.usage import UsageLog
from separatrix_server.blocking import about_to_block, this_thread
from separatrix_server.errors import OverLimit, byte_count
from separatrix_server.features.column_reader import BadCell
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import blocks
from separatrix_server.predictor.blocks import joined, map_blocks
from separatrix_server.predictor.predictor import Answer, Predictor, empty_projection, slice_rows
from separatrix_server.predictor.reasons.explainer import Explainer, Reasons
from separatrix_server.settings import Settings
from separatrix_server.storage.examples import LabelledRows
from separatrix_server.training.evaluation import evaluation_bytes
from separatrix_server.training.versions import evaluate_version

_COPIES_OF_A_REPLY = 5  # its blocks, their join, the message as it grows, and that serialised

_AnsweredPortion: TypeAlias = tuple[Portion, Question, Answer]


class Prediction:
    def __init__(
        self,
        cache: ModelCache,
        candidates: Candidates,
        usage: UsageLog,
        traffic: Traffic,
        answers: AnswerLog,
        shadows: Shadows,
        settings: Settings,
        heavy_lane: Lane,
    ) -> None:
        self._usage, self._traffic, self._heavy_lane = usage, traffic, heavy_lane
        self._answers, self._shadows, self._candidates = answers, shadows, candidates
        self._rollout_for = cache.rollout_for
        self.version = cache.get  # from a reference, and the least revision that the caller knows
        self._most_bytes, self._max_classes = int(settings.max_message_bytes), settings.max_classes

    def version_to_predict(
        self, reference: str, min_revision: int, caller: Caller | None
    ) -> Loaded:
        """As `version`, under any rollout. With no caller, each call of this draws a side anew."""
        live = self.version(reference, min_revision)
        if (rollout := self._rollout_for(live)) is None:
            return live
        candidate = self._candidates.get(rollout, self._traffic) if rollout.share else None
        if rollout.share and candidate is None:
            return live
        return routing.routed(live, candidate, rollout, caller.uniform if caller else random())

    def failed(self, model: Loaded, error: Exception) -> None:
        """Count a failed call, for an adapter that cannot decode a known version's rows."""
        self._traffic.failed(model.drawn.model if isinstance(model, Routed) else model, error)

    def _check_reply_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise OverLimit(
                f"the reply would be about {byte_count(size)}, and one message may hold "
                f"{byte_count(self._most_bytes)}. Send fewer rows at a time, or use PredictStream",
                "REPLY_TOO_LARGE",
            )

    def _admitted_answer(
        self,
        model: Loaded,
        question: Question,
        count: int,
        caller: Caller | TakeTurn,
        draw: Draw | None,
    ) -> Answer:
        """Answer within the budget. Work that is admitted already passes its way to take a turn."""
        if this_thread.must_not_block and not is_brief(model, question, count):
            about_to_block()
        size = 0 if count == 1 else count * answer_bytes(model, question)
        if needs_no_turn(model.predictor, count, size):
            answer, model.has_answered = answer_at_once(model, question, draw), True
            return answer
        if not isinstance(caller, Caller):
            return answer_in_turns(model, question, caller, draw)
        self._check_reply_size(size)
        with self._heavy_lane:
            caller.take_turn(_COPIES_OF_A_REPLY * size + kept_bytes(model, question, count))
            return answer_in_turns(model, question, caller.take_turn, draw)

    def _counted_answer(
        self, model: Loaded, question: Question, caller: Caller | TakeTurn, traffic: Traffic
    ) -> Answer:
        rows, count = question.rows, question.rows.shape[0]
        if not question.monitored:
            return self._admitted_answer(model, question, count, caller, None)
        singles = traffic.unsampled(model) if count == 1 else None
        draw = None if singles else traffic.draw(model, rows, count)
        started = perf_counter()
        try:
            answer = self._admitted_answer(model, question, count, caller, draw)
        except Exception as error:
            traffic.failed(model, error)
            raise
        if singles:
            singles.add(answer, perf_counter() - started)
        else:
            traffic.note(model, rows, answer.labels, answer.unsure, perf_counter() - started, draw)
        return answer

    def _counted_parts(
        self, model: Loaded, question: Question, caller: Caller, parts: Iterable[slice]
    ) -> Iterator[tuple[Question, Answer]]:
        """The question and the answer of each part, which are not yet kept.

        They count as one call, whose latency leaves out the waits for the caller to read.
        """
        rows, count, seconds, answered = question.rows, question.rows.shape[0], 0.0, []
        traffic = self._traffic if question.monitored else None
        draw = traffic.draw(model, rows, count) if traffic else None
        try:
            for part in parts:
                asked, started = self._to_keep(model, question.part(part)), perf_counter()
                answer = answer_in_turns(model, asked, caller.take_turn, draw, part.start)
                seconds += perf_counter() - started
                answered.append((answer.labels, answer.unsure))
                if traffic and part.stop >= count:
                    labels, unsure = joined(answered)
                    traffic.note(model, rows, labels, unsure, seconds, draw)
                yield asked, answer
        except Exception as error:
            if traffic:
                traffic.failed(model, error)
            raise

    def _to_keep(self, model: Loaded, question: Question) -> Question:
        """The question without its ids, unless its answers are to be kept."""
        if (ids := question.ids) is None or (
            question.monitored and self._answers.admits(model, len(ids))
        ):
            return question
        return question._replace(ids=None)

    def _keep(
        self, model: Loaded, question: Question, answer: Answer, shadow: bool = False
    ) -> Answer:
        """Keep an answer for feedback, if its question has ids. Returns only what was asked for."""
        if question.ids is None:
            return answer
        self._answers.keep(model, question.ids, answer, shadow)
        return answer if question.scores else answer._replace(scores=None)

    def _kept_answer(
        self, model: Loaded, question: Question, caller: Caller | TakeTurn, traffic: Traffic
    ) -> Answer:
        question = self._to_keep(model, question)
        answer = self._counted_answer(model, question, caller, traffic)
        return self._keep(model, question, answer, traffic.is_shadow)

    def _answer_portion(
        self, portion: Portion, question: Question, caller: Caller
    ) -> _AnsweredPortion:
        if portion.positions is not None:
            about_to_block()  # or the first side's rows could be counted twice
        model = portion.side.model
        asked = self._to_keep(model, question.at(portion.positions))
        try:
            return portion, asked, self._counted_answer(model, asked, caller, self._traffic)
        except BadCell as error:
            raise portion.renumbered(error) from None

    def _answer_portion_in_parts(
        self, portion: Portion, question: Question, caller: Caller, parts: Iterable[slice]
    ) -> Iterator[_AnsweredPortion | None]:
        """One item for each part of the call, which is None if this side has no rows in it."""
        pieces = [portion.within(part) for part in parts]
        own = [rows for rows, _ in pieces if rows.stop > rows.start]
        model, asked = portion.side.model, question.at(portion.positions)
        answers = self._counted_parts(model, asked, caller, own)
        try:
            for rows, piece in pieces:
                yield (piece, *next(answers)) if rows.stop > rows.start else None
        except BadCell as error:
            raise portion.renumbered(error) from None

    def _merge(self, model: Routed, answered: Sequence[_AnsweredPortion]) -> Answer:
        """Keep the sides' answers, queue their rows for the shadow, and make one answer of them.

        It comes after both sides have answered, so that a refused call leaves nothing.
        """
        answers = []
        for (side, _), question, answer in answered:
            answers.append(self._keep(side.model, question, answer))
            if question.monitored and (model.candidate is None or side is model.candidate):
                asked = question.rows, question.ids, question.probabilities, question.top
                classes = side.model.predictor.classes
                self._shadows.offer(Repeat(model.rollout, *asked, classes, answer.labels))
        return routing.merged(model, [portion for portion, _, _ in answered], answers)

    def _answers_of_parts(
        self, model: Loaded, question: Question, caller: Caller, parts: Sequence[slice]
    ) -> Iterator[Answer]:
        if not isinstance(model, Routed):
            for asked, answer in self._counted_parts(model, question, caller, parts):
                yield self._keep(model, asked, answer)
            return
        portions = model.portions(question.ids)
        sides = [self._answer_portion_in_parts(own, question, caller, parts) for own in portions]
        for answered in zip(*sides, strict=True):
            yield self._merge(model, [each for each in answered if each])

    def repeat(
        self, traffic: Traffic, repeat: Repeat, take_turn: TakeTurn
    ) -> tuple[Loaded, Array] | None:
        """Answer rows again with the other side of their rollout. Returns it, and its labels.

        The answers are counted and kept only if that side is the candidate.
        """
        rollout, is_candidate = repeat.rollout, not repeat.rollout.share
        take_turn()
        if not is_candidate:
            model = self.version(f"{rollout.name}:{rollout.live}")
        elif candidate := self._candidates.get(rollout, traffic):
            model = candidate
        else:
            return None
        rows, ids = repeat.rows, repeat.ids
        question = Question(rows, False, repeat.probabilities, repeat.top, is_candidate, ids)
        return model, self._kept_answer(model, question, take_turn, traffic).labels

    def _note_use(
        self, model: Loaded, question: Question, answer: Answer, tensor: bool = False
    ) -> None:
        ROWS_PREDICTED.inc(len(answer.labels))
        live = model.live.model if type(model) is Routed else model
        self._usage.note(live, question.rows, output_of(live, question), tensor)

    def predict(
        self, model: Loaded, question: Question, caller: Caller, tensor: bool = False
    ) -> Answer:
        """Answer a call. `tensor` says that its rows came by position, whatever names they have."""
        if type(model) is Routed:
            portions = model.portions(question.ids)
            answered = [self._answer_portion(own, question, caller) for own in portions]
            answer = self._merge(model, answered)
        elif question.ids is None:
            answer = self._counted_answer(model, question, caller, self._traffic)
        else:
            answer = self._kept_answer(model, question, caller, self._traffic)
        self._note_use(model, question, answer, tensor)
        return answer

    def predict_in_parts(
        self, model: Loaded, question: Question, caller: Caller
    ) -> Iterator[tuple[Answer, bool]]:
        """Consecutive answers that each fit a reply, each with whether more follow."""
        count = question.rows.shape[0]
        if count == 1 or count <= (part_rows := REPLY_BYTES // answer_bytes(model, question)):
            yield self.predict(model, question, caller), False
            return
        caller.take_turn(_COPIES_OF_A_REPLY * REPLY_BYTES + kept_bytes(model, question, part_rows))
        parts = blocks(count, part_rows)
        answers = self._answers_of_parts(model, question, caller, parts)
        for part, answer in zip(parts, answers, strict=True):
            self._note_use(model, question, answer)
            yield answer, part.stop < count

    def transform(self, model: Loaded, rows: Rows | None, caller: Caller) -> tuple[Array, int, int]:
        """The projection, and how many values were filled and unseen. None is no rows."""
        if rows is None:
            return empty_projection(model.predictor), 0, 0
        project, count = model.predictor.project, rows.shape[0]
        size = count * project(slice_rows(rows, slice(0, 1)))[0].nbytes
        self._usage.note(model, rows, "projection")
        if needs_no_turn(model.predictor, count, size):
            return project(rows)
        self._check_reply_size(size)
        with self._heavy_lane:
            caller.take_turn(_COPIES_OF_A_REPLY * size)
            projected = list(map_blocks(model.predictor, rows, project, caller.take_turn))
        return tuple(joined(projected))

    def explain(self, model: Loaded, rows: Rows, caller: Caller) -> list[Reasons]:
        """The reasons for consecutive blocks of the rows, which together fit one reply."""
        reasons = self._reasons(model.predictor, rows, caller)
        self._usage.note(model, rows, "labels")
        return reasons

    def _reasons(self, predictor: Predictor, rows: Rows, caller: Caller) -> list[Reasons]:
        if Explainer.is_ready(predictor):
            explainer = Explainer(predictor)
            cost = rows.shape[0] * (explainer.row_cost + explainer.row_bytes(rows))
            if is_light(predictor, cost):
                return [explainer.explain(rows)]
        with self._heavy_lane:
            caller.take_turn(_COPIES_OF_A_REPLY * REPLY_BYTES)
            return for_one_reply(predictor, rows, caller.take_turn)

    def explain_in_parts(self, model: Loaded, rows: Rows, caller: Caller) -> Iterator[Reasons]:
        """The reasons for consecutive parts of the rows, each of which fits a reply."""
        caller.take_turn(_COPIES_OF_A_REPLY * REPLY_BYTES)
        yield from in_replies(model.predictor, rows, caller.take_turn)
        self._usage.note(model, rows, "labels")

    def importances(self, model: Loaded, caller: Caller) -> tuple[Array, Array]:
        """The positions of the columns that matter, the greatest first, and their shares."""
        with self._heavy_lane:
            caller.take_turn(_COPIES_OF_A_REPLY * REPLY_BYTES)
            return Explainer(model.predictor).importances(caller.take_turn)

    def evaluate(
        self, model: Loaded, examples: LabelledRows, caller: Caller
    ) -> tuple[Evaluation, int, int]:
        """The figures, and how many values were filled and unseen."""
        predictor, (rows, labels, weights) = model.predictor, examples
        caller.take_turn(evaluation_bytes(labels.rows, len(predictor.classes)))
        limits = self._max_classes, caller.take_turn
        return evaluate_version(predictor, model.record, rows, labels, weights, *limits)

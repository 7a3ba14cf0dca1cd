"""A search over the combinations of a caller's grid."""

import math
from itertools import product

from google.protobuf.json_format import MessageToDict

from separatrix.v1.training_pb2 import TrainRequest
from separatrix_server.errors import InvalidInput, OverLimit, quoted
from separatrix_server.training.environment import Environment
from separatrix_server.training.recipe import AUTO, Recipe, varied
from separatrix_server.training.search.leaderboard import Entry, Leaderboard
from separatrix_server.training.search.side_by_side import side_by_side
from separatrix_server.training.search.trials import OUT_OF_TIME, STOPPED, CrossValidation

_MOST_CANDIDATES = 1_000
DEFAULT_FOLDS, _MOST_FOLDS = 5, 100


def fold_count(request: TrainRequest) -> int:
    count = request.search.folds if request.search.HasField("folds") else DEFAULT_FOLDS
    if not 2 <= count <= _MOST_FOLDS:
        raise InvalidInput(f"folds must be from 2 to {_MOST_FOLDS}, not {count}")
    return count


def grid_recipes(base: Recipe, request: TrainRequest) -> dict[str, Recipe]:
    """Every candidate, checked, by name. Empty if there is no search."""
    if not request.HasField("search"):
        return {}
    fold_count(request)
    grid = dict(sorted(request.search.grid.items()))
    if base.name == AUTO:
        if grid:
            raise InvalidInput(
                "auto chooses its own candidates; name an algorithm to search a grid"
            )
        return {}
    for key, values in grid.items():
        if not values.values:
            raise InvalidInput(f"the search has no values for {quoted(key)}")
    if (count := math.prod(len(values.values) for values in grid.values())) > _MOST_CANDIDATES:
        raise OverLimit(
            f"the search has {count:,} candidates, and the most is {_MOST_CANDIDATES:,}"
        )
    try:
        axes = [MessageToDict(values) for values in grid.values()]
    except ValueError:
        raise InvalidInput("the values of a search must be finite") from None
    combinations = (dict(zip(grid, values, strict=True)) for values in product(*axes))
    return dict(varied(base, base.name, changes) for changes in combinations)


def search_grid(board: Leaderboard, validation: CrossValidation, where: Environment) -> Entry:
    """The candidate with the best mean score, over the folds that every candidate has done."""
    if validation.data.size < validation.folds:
        raise InvalidInput(
            f"{validation.folds} folds need as many rows, and there are {validation.data.size}"
        )
    # Fold by fold, so that a search that is stopped has compared like with like.
    trials = [entry.trial(fold) for fold in range(validation.folds) for entry in board.entries]
    for result in side_by_side(validation.run, trials, where):
        board.add_result(result)
    usable = [entry for entry in board.entries if entry.dropped in ("", OUT_OF_TIME, STOPPED)]
    if not usable:
        raise InvalidInput(f"no candidate could be fitted: {board.entries[0].dropped}")
    scored = [entry for entry in usable if entry.results] or usable[:1]
    return board.best(scored, min(len(entry.results) for entry in scored))

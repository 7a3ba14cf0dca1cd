"""Assembles the commands into one program, and gives each its variables and error messages."""

import inspect
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from separatrix.warnings import NotLiveWarning
from separatrix.wire.errors import WireError
from separatrix_server.cli import (
    decisions,
    encoders,
    jobs,
    monitoring,
    prediction,
    registry,
    rollouts,
    server_commands,
    store,
    training,
)
from separatrix_server.cli.options import option
from separatrix_server.cli.terminal import note, say
from separatrix_server.errors import Refusal
from separatrix_server.serve.allocator import keep_freed_memory

Command = Callable[..., None]

_COMMANDS: dict[str, dict[str, Command]] = {
    "Learn and ask": {
        "train": training.train,
        "predict": prediction.predict,
        "evaluate": prediction.evaluate,
        "update": training.update,
        "revise": decisions.revise,
        "algorithms": training.algorithms,
    },
    "Jobs": {"jobs": jobs.jobs, "watch": jobs.watch, "cancel": jobs.cancel, "plot": jobs.plot},
    "Models": {
        "models": registry.models,
        "show": registry.show,
        "importances": registry.importances,
        "monitor": monitoring.monitor,
        "feedback": monitoring.feedback,
        "rollout": rollouts.rollout,
        "promote": registry.promote,
        "rollback": registry.rollback,
        "alias": registry.alias,
        "history": registry.history,
        "delete": registry.delete,
        "export": store.export,
        "import": store.import_model,
    },
    "The server": {
        "serve": server_commands.serve,
        "backup": store.backup,
        "prune": store.prune,
        "compile": server_commands.compile_algorithms,
        "move-store": server_commands.move_store,
    },
}
_ENCODER_COMMANDS: dict[str, Command] = {
    "add": encoders.add,
    "list": encoders.list_encoders,
    "delete": encoders.delete,
}
_VARIABLES = "Every option is also a variable: --token-file is SEPARATRIX_TOKEN_FILE."


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"separatrix {version('separatrix')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, option("Print the version.", "--version", callback=_print_version)
    ] = False,
) -> None:
    """Train, watch and query classifiers. Start a server with `separatrix serve`."""


def _with_option_groups(command: Command) -> Command:
    """The command, with each parameter that is a dataclass replaced by that class's fields.

    typer has no way for commands to share a set of options, so they share such a class.
    """
    groups, parameters = {}, []
    for parameter in inspect.signature(command).parameters.values():
        members = [parameter]
        if is_dataclass(group := parameter.annotation) and isinstance(group, type):
            members = list(inspect.signature(group).parameters.values())
            groups[parameter.name] = group, [member.name for member in members]
        parameters += [member.replace(kind=member.KEYWORD_ONLY) for member in members]

    def flat_command(**values: Any) -> None:
        grouped = {
            name: group(**{member: values.pop(member) for member in members})
            for name, (group, members) in groups.items()
        }
        command(**values, **grouped)

    flat_command.__doc__ = command.__doc__
    flat_command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    vars(flat_command)["__signature__"] = inspect.Signature(parameters)
    return flat_command


@contextmanager
def _noting_warnings() -> Iterator[None]:
    """Print a warning as one line. The commands say themselves why a version is not live."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotLiveWarning)
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        yield


def _without_tracebacks(command: Command) -> Command:
    @wraps(command)
    def guarded(**values: Any) -> None:
        try:
            with _noting_warnings():
                command(**values)
        except (typer.Exit, typer.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("SEPARATRIX_TRACEBACK"):
                raise
            note(f"Error: {_explain(error)}")
            raise typer.Exit(1) from None

    return guarded


def _explain(error: Exception) -> str:
    from separatrix.errors import SeparatrixError  # it loads gRPC

    if isinstance(error, Refusal | SeparatrixError | WireError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"unexpected {type(error).__name__}: {error}. SEPARATRIX_TRACEBACK=1 shows where."


def _register(app: typer.Typer, commands: dict[str, Command], panel: str | None = None) -> None:
    for name, command in commands.items():
        register = app.command(name, rich_help_panel=panel, epilog=_VARIABLES)
        register(_without_tracebacks(_with_option_groups(command)))


def build() -> Any:
    """The program. Each option --some-name can also be set by SEPARATRIX_SOME_NAME."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, epilog=_VARIABLES)
    app.callback()(_root)
    for panel, commands in _COMMANDS.items():
        _register(app, commands, panel)
    group = typer.Typer(help="Add, list and delete pretrained text encoders.", no_args_is_help=True)
    _register(group, _ENCODER_COMMANDS)
    app.add_typer(group, name="encoder", rich_help_panel="Models")
    program: Any = typer.main.get_command(app)
    program.context_settings["help_option_names"] = ["--help", "-h"]
    for subcommand in (*program.commands.values(), *program.commands["encoder"].commands.values()):
        for parameter in subcommand.params:
            if (flag := parameter.opts[0]).startswith("--"):
                parameter.envvar = "SEPARATRIX_" + flag[2:].replace("-", "_").upper()
                parameter.show_envvar = False
    return program


class _WithoutPandas:
    """Arrow imports pandas if it can, which is a quarter of the time that a small file takes."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this command does not use pandas", name=name)


def run() -> None:
    # Predictions that are redirected to a file are UTF-8, whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    if sys.argv[1:2] in (["predict"], ["evaluate"], ["feedback"]):
        keep_freed_memory()
        # By default it would end the process at once, and leave the output's draft behind.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        sys.meta_path.insert(0, _WithoutPandas())
    build()(prog_name="separatrix")

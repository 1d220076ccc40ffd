"""The `rfverify` command: its subcommands, and how errors and signals become exit codes."""

import gc
import io
import os
import signal
import sys
import threading
import traceback
from types import FrameType
from typing import Any, NoReturn

import click

from rfverify.common.errors import InputError, MissingTool
from rfverify.front.cli import checks, files, headings
from rfverify.front.cli.options import ARGUMENTS


class Commands(headings.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            _fail(error.format_message(), 2)
        except InputError as error:
            _fail(str(error), 2)
        except MissingTool as error:
            _fail(str(error), 3)
        except BrokenPipeError:
            raise  # click ends quietly, as `rfverify predict ... | head` needs.
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
        except MemoryError:
            _fail("there is not enough memory for this input", 2)
        except KeyboardInterrupt:
            _fail("interrupted", 130)


def _fail(message: str, code: int) -> NoReturn:
    click.echo(f"rfverify: {' '.join(message.splitlines())}", err=True)
    sys.exit(code)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="""\b
    Models:  scikit-learn, XGBoost, LightGBM, CatBoost and ONNX, as their own
             files, pickles or MLflow folders
    Targets: python matlab java rust c cpp vhdl verilog sv st
    Exit:    0 all agreed   1 a mismatch or a failed build   2 bad input
             3 a missing toolchain   4 a bug in rfverify

    `rfverify COMMAND --help` lists a command's options.
    """,
)
@click.version_option(package_name="rfverify")
def cli() -> None:
    """Emit a tree ensemble in ten languages, and check each bit for bit with its real toolchain.

    \b
    Start by checking your model's code, and then write it:
      rfverify verify MODEL --target c --samples rows.csv
      rfverify emit MODEL --target c --out ship

    \b
    To see why a sample got its answer, tree by tree:
      rfverify net MODEL --samples rows.csv
    """


for _command in (*checks.COMMANDS, *files.COMMANDS):
    cli.add_command(_command)


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    # A second signal must not cut short the clean-up that the first began.
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    raise KeyboardInterrupt


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that lands in a finalizer or in Hypothesis's garbage collection callback."""
    if lost.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(lost)
    elif sys.platform == "win32":
        signal.signal(signal.SIGINT, _interrupt)
        threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
    else:
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.01)


_ENDINGS = [ending for ending in signal.Signals if ending.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


def main(command: click.Group = cli) -> None:
    # Nothing here multiplies matrices, and starting the threads for it is a third of numpy's import time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # A large model is millions of small objects, and few of them form cycles.
    for ending in _ENDINGS:
        if ending == signal.SIGINT or signal.getsignal(ending) != signal.SIG_IGN:  # nohup keeps its meaning.
            signal.signal(ending, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected output has the same bytes on every system.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    sys.unraisablehook = _interrupt_again
    try:
        command()
    except Exception:  # Python would exit with 1, which here means a mismatch.
        traceback.print_exc()
        _fail(
            "this is a bug in rfverify, and says nothing about your model. Please report it with the lines above",
            4,
        )

"""Statements, units and the Python interface."""

import gc
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from rfverify.runners.plc import StError, Task, compile_source
from tests.plc.sources import block, fails_at_mark, start

SORTER = """
(* An insertion sort. Größe, ' and // mean nothing here. *)
Function_Block Demo
  var_input Unsorted : array[-1..3] of DINT; end_var
  VAR_OUTPUT Sorted : ARRAY[-1..3] OF DINT; END_VAR
  VAR CONSTANT first : INT := -1; last : INT := first + 4; END_VAR
  VAR_TEMP i, j : INT; held : DINT; END_VAR
  sorted := UNSORTED;
  FOR i := first + 1 TO last DO
    held := sorted[i];
    j := i;
    WHILE j > first DO
      IF sorted[j - 1] <= held THEN EXIT; END_IF;
      sorted[j] := sorted[j - 1];
      j := j - 1;
    END_WHILE;
    sorted[j] := held;
  END_FOR;
END_FUNCTION_BLOCK
"""

PLANT = """
PROGRAM demo
  VAR_INPUT level : LREAL; END_VAR
  VAR_OUTPUT a, b, previous : LREAL; END_VAR
  VAR slow, fast : tank; END_VAR
  slow(flow := clamp(level, 1.0));
  fast.flow := clamp(x := level);
  fast();
  a := slow.volume; b := fast.volume; previous := fast.history[0];
END_PROGRAM

FUNCTION_BLOCK tank
  VAR_INPUT flow : LREAL; END_VAR
  VAR_OUTPUT volume : LREAL; history : ARRAY[0..0] OF LREAL; END_VAR
  history[0] := volume;
  volume := volume + flow;
END_FUNCTION_BLOCK

FUNCTION clamp : LREAL
  VAR_INPUT x : LREAL; top : LREAL := 10.0; END_VAR
  VAR calls : LREAL; END_VAR
  clamp := x + calls;
  calls := calls + 1.0;
  IF x <= top THEN RETURN; END_IF;
  clamp := top;
END_FUNCTION

CONFIGURATION site
  RESOURCE cpu ON PLC
    TASK Quick(INTERVAL := T#0.5ms, PRIORITY := 1);
    TASK idle(INTERVAL := T#1m30s, PRIORITY := 9);
    PROGRAM one WITH quick : Demo;
    PROGRAM background : demo;
  END_RESOURCE
END_CONFIGURATION
"""

SELECTION = "VAR_INPUT n : INT; END_VAR VAR_OUTPUT y : INT; END_VAR"


def test_sorting_with_loops_and_case_blind_names() -> None:
    assert start(SORTER).call(UnSorted=(3, -1, 2, 9, -4)) == {"sorted": [-4, -1, 2, 3, 9]}


def test_instances_keep_their_own_state_and_functions_keep_none() -> None:
    library = compile_source(PLANT)
    plant = library.instantiate("DEMO")
    assert plant.call(level=4.0) == {"a": 1.0, "b": 4.0, "previous": 0.0}
    assert plant.call() == {"a": 2.0, "b": 8.0, "previous": 4.0}
    assert plant.call(level=50.0) == {"a": 3.0, "b": 18.0, "previous": 8.0}
    assert library.instantiate("demo").call() == {"a": 0.0, "b": 0.0, "previous": 0.0}


def test_tasks() -> None:
    assert compile_source(PLANT).tasks == (
        Task("quick", Fraction(1, 2000), 1, ("demo",)),
        Task("idle", Fraction(90), 9, ()),
    )


def test_only_temporaries_are_reset() -> None:
    instance = start(
        block(
            """VAR_OUTPUT y : ARRAY[0..2] OF INT; END_VAR VAR kept : INT := 10; END_VAR
            VAR_TEMP lost : INT := 20; row : ARRAY[0..2] OF INT := [30]; END_VAR""",
            "kept := kept + 1; lost := lost + 1; row[0] := row[0] + 1; row[1] := row[1] + kept + lost;"
            "y := row;",
        )
    )
    assert [instance.call()["y"] for _ in range(2)] == [[31, 32, 0], [31, 33, 0]]


def test_each_call_of_a_function_has_its_own_arrays() -> None:
    function = """FUNCTION f : INT VAR CONSTANT k : ARRAY[0..0] OF INT := [5]; END_VAR
        VAR a, b : ARRAY[0..0] OF INT; END_VAR
        a := k; a[0] := a[0] + 1; b[0] := b[0] + 10; f := a[0] + b[0]; END_FUNCTION """
    instance = start(function + block("VAR_OUTPUT y : INT; END_VAR", "y := f() + f();"))
    assert [instance.call()["y"] for _ in range(2)] == [32, 32]


def test_arrays_are_never_shared() -> None:
    instance = start(
        block(
            "VAR_INPUT u : ARRAY[0..0] OF INT; END_VAR VAR_OUTPUT a, b : ARRAY[0..0] OF INT; END_VAR",
            "a := u; b := a; b[0] := b[0] + 1;",
        )
    )
    given = [1]
    first = instance.call(u=given)
    given[0] = 50
    assert instance.call() == {"a": [1], "b": [2]}
    assert instance.call(u=[7]) == {"a": [7], "b": [8]}
    assert first == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("IF n < 0 THEN y := 1; ELSIF n < 2 THEN y := 2; ELSIF n < 3 THEN ; ELSE y := 4; END_IF;", "12204"),
        ("IF n < 2 THEN IF n = 0 THEN y := 1; ELSIF n = 1 THEN y := 2; END_IF; ELSE ; END_IF;", "01200"),
        ("CASE n OF -1, 3: y := 1; 0..1: y := 2; ELSE y := 3; END_CASE;", "12231"),
        ("y := n; CASE y OF -1: y := 0; 0: y := 1; 1: y := 2; END_CASE;", "01223"),
        ("FOR y := 1 TO n DO ; END_FOR;", "11234"),
        ("FOR y := 9 TO n + 6 BY -2 DO ; END_FOR;", "35577"),
        ("FOR y := 0 TO 2 DO IF y = n THEN EXIT; END_IF; END_FOR;", "30123"),
        ("WHILE y < 5 DO y := y + 1; CASE y - n OF 2: RETURN; END_CASE; END_WHILE; y := 9;", "12345"),
    ],
)
def test_control_flow_for_inputs_minus_one_to_three(body: str, expected: str) -> None:
    instance = start(block(SELECTION, "y := 0; " + body))
    assert "".join(str(instance.call(n=n)["y"]) for n in range(-1, 4)) == expected


def test_a_chain_of_thousands_of_branches() -> None:
    chain = " ELSIF ".join(f"n <= {n} THEN y := {n};" for n in range(3500))
    instance = start(block(SELECTION, f"IF {chain} ELSE y := -1; END_IF;"))
    assert [instance.call(n=n)["y"] for n in (0, 3499, 3500)] == [0, 3499, -1]


@pytest.mark.parametrize(
    "level", ["n + 0 + ({})", "({} + 0) * 1 + 0", "same({})", "row[{}]", "SINT_TO_INT({})"]
)
def test_every_limit_at_once_stays_within_cpython(level: str) -> None:
    expression = "n"
    for _ in range(24 if "TO" in level or "*" in level else 49):
        expression = level.format(f"INT_TO_SINT({expression})" if "TO" in level else expression)
    body = f"y := {expression}; RETURN;"
    body = "IF n = 1 THEN ; ELSIF n = 0 THEN " * 12 + body + " END_IF;" * 12
    body = "WHILE TRUE DO " * 20 + body + " END_WHILE;" * 20
    same = "FUNCTION same : INT VAR_INPUT x : INT; END_VAR same := x; END_FUNCTION"
    source = block(SELECTION + " VAR row : ARRAY[0..0] OF INT; END_VAR", "y := 5; " + body) + same
    assert start(source).call() == {"y": 0}


@pytest.mark.parametrize(
    ("datatype", "value", "message"),
    [
        ("LREAL", 1, "needs LREAL"),
        ("REAL", 0.1, "cannot hold 0.1"),
        ("INT", 1.0, "needs INT"),
        ("INT", True, "needs INT"),
        ("USINT", 256, "cannot hold 256"),
        ("BOOL", 1, "needs BOOL"),
        ("TIME", 0.5, "needs TIME"),
        ("STRING[2]", "abc", "needs STRING[2]"),
        ("STRING", "€", "needs STRING[80]"),
        ("ARRAY[0..1] OF LREAL", [1.0], "needs 2 elements, not 1"),
        ("ARRAY[0..1] OF LREAL", [1.0, "2"], "cannot hold '2'"),
        ("ARRAY[0..1] OF LREAL", 1.0, "needs a list"),
    ],
)
def test_bad_input(datatype: str, value: object, message: str) -> None:
    source = block(f"VAR_INPUT »u : {datatype}; END_VAR", ";")
    instance = start(source)
    with fails_at_mark(source, message):
        instance.call(u=value)


def test_a_refused_call_changes_nothing() -> None:
    instance = start(block(SELECTION, "y := n;"))
    with pytest.raises(StError, match="demo has no input 'y'"):
        instance.call(n=1, y=2)
    with pytest.raises(StError, match="given twice"):
        instance.call(n=1, N=2)
    assert instance.call() == {"y": 0}


def test_numpy_doubles_become_plain_floats() -> None:
    instance = start(block("VAR_INPUT u : LREAL; END_VAR VAR_OUTPUT y : BOOL; END_VAR", "y := u > 0.0;"))
    assert instance.call(u=np.float64(1))["y"] is True


@pytest.mark.parametrize(("name", "message"), [("clamp", "is a function"), ("site", "there is no")])
def test_only_blocks_and_programs_have_instances(name: str, message: str) -> None:
    with pytest.raises(StError, match=message):
        compile_source(PLANT).instantiate(name)


def test_an_error_survives_pickling_and_leaves_the_collector_on() -> None:
    with pytest.raises(StError) as caught:
        compile_source("\n  ?")
    assert str(pickle.loads(pickle.dumps(caught.value))) == "2:3: unexpected character '?'"
    assert gc.isenabled()


def test_imports_neither_numpy_nor_the_code_that_it_judges() -> None:
    script = "import sys, rfverify.runners.plc; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded = {name for name in modules.stdout.split() if name.startswith(("numpy", "rfverify"))}
    others = {name.removeprefix("rfverify.") for name in loaded if ".plc" not in name}
    assert others == {"rfverify", "runners", "common", "common.memory"}


def test_a_long_body_runs_in_order_and_stops_at_return() -> None:
    steps = "row[0] := row[0] + 1; y := row[0];" * 700
    instance = start(
        block(
            SELECTION + " VAR_TEMP row : ARRAY[0..0] OF INT; END_VAR",
            f"{steps} IF n = 1 THEN RETURN; END_IF; {steps}",
        )
    )
    assert [instance.call(n=n)["y"] for n in (0, 1)] == [1400, 700]

"""A block fits a scan: its tables cannot change, its loops end, and its header says what it costs."""

import math
import re

import numpy as np
import pytest
import tree_sitter
import tree_sitter_iec61131_3_st

import rfverify
from rfverify.common.options import CodeOptions
from rfverify.generators.languages import plc
from rfverify.generators.software.printers.st_costs import Costs
from rfverify.harness.engine.stumps import BOTH_SIDES, stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import FLOAT32, FLOAT64, number_format
from rfverify.runners.plc import StError, compile_source, plain_text, stated_comparisons
from tests.generators.test_encoder import AWKWARD, through_encoder
from tests.plc.sources import block
from tests.plc.test_emitted_dialects import FILES, SHAPES, library
from tests.support import assert_agree, grown, outcomes, witnessed

EXTREME = stumps("average", [(1e-50, 1e300), (1e-50, -0.0), (0.1, -1e-60)], threshold=1e-40)


def emitted(forest, dialect, shape="compact", **options):
    return rfverify.emit(forest, "st", dialect=dialect, shape=shape, **options)[FILES[dialect]]


def stated(text, name="forest"):
    """Shared bytes, an instance's bytes, and comparisons."""
    pattern = (
        rf"(?s)Shared by all instances: (\S+) bytes.*?Each instance of {name}: (\S+) bytes, and at most (\S+)"
    )
    return [int(one.replace(",", "")) for one in re.search(pattern, text).groups()]


def encoded(dialect):
    trial = through_encoder(AWKWARD, number_format("int16"))
    return emitted(trial.forest, dialect, numbers="int16")


@pytest.mark.parametrize("dialect", FILES)
def test_every_table_is_constant_and_every_loop_is_bounded(dialect):
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_iec61131_3_st.language()))
    sparse = grown("soft_vote", classes=9).replace(leaf_probabilities=np.eye(9)[np.arange(15) % 9])
    contents = [emitted(forest, dialect) for forest in (EXTREME, sparse, grown("sum", trees=3))]
    assert "amount_extreme" in contents[0] and "first_term_table" in contents[1]
    for content in (*contents, encoded(dialect)):
        text, _ = plain_text(FILES[dialect], content)
        assert "WHILE" not in text and not re.search(r"FOR .*:=(?! \d+ TO \d+ DO)", text)
        constants = (
            r"(?s)VAR_GLOBAL.*?END_VAR" if dialect in ("codesys", "scl") else r"(?s)VAR CONSTANT.*?END_VAR"
        )
        assert ":= [" in text and ":= [" not in re.sub(constants, "", text)
        assert dialect in ("codesys", "scl") or not parser.parse(text.encode()).root_node.has_error


@pytest.mark.parametrize("dialect", FILES)
def test_a_write_to_a_table_is_refused(dialect):
    content = emitted(grown("vote"), dialect)
    write = re.sub(r"\S+ := \w+\((\S*root_table)\[.*", r"\1[0] := 1;", content)
    with pytest.raises(StError, match=r"cannot assign to constant '(forest_tables\.)?root_table'"):
        library({FILES[dialect]: write})


@pytest.mark.parametrize(
    ("dialect", "old", "new", "complaint"),
    [
        ("scl", "READ_ONLY", "", "only a write-protected"),
        ("scl", "END_DATA_BLOCK", "root_table[0] := 1; END_DATA_BLOCK", "expected END_DATA_BLOCK"),
        ("scl", '"forest_tables".', "#forest_tables.", "in quotes"),
        ("scl", ".root_table", ".other", "has no 'other'"),
        ("codesys", '"forest_tables" constant="true"', '"forest_tables"', "only if it is constant"),
        ("codesys", "plcopenxml/globalvars", "plcopenxml/attributes", "named globalvars"),
        ("codesys", "forest_tables.root_table", "root_table", "not a declared variable"),
    ],
)
def test_shared_tables_that_a_tool_might_read_otherwise_are_refused(dialect, old, new, complaint):
    with pytest.raises(StError, match=complaint):
        library({FILES[dialect]: emitted(grown("vote"), dialect).replace(old, new)})


def test_the_standard_has_no_list_of_globals():
    with pytest.raises(StError, match="supported only in"):
        compile_source("VAR_GLOBAL list CONSTANT a : INT := 1; END_VAR")


@pytest.mark.parametrize("dialect", ["", "scl"])
def test_a_split_that_is_its_own_child_neither_hangs_nor_votes(dialect):
    content = emitted(grown("vote"), dialect)
    (leaf_codes,) = re.findall(r"child_code := (\d+);", content)
    damaged = re.sub(r"(left_table .*\n *)\d+", rf"\g<1>{leaf_codes}", content)
    core = library({FILES[dialect]: damaged}).instantiate("forest")
    assert core.call(u=[-1000.0] * 3)["scores"] == [0, 0, 0]
    assert core.comparisons <= stated(content)[2]


@pytest.mark.parametrize("dialect", FILES)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_header_has_the_interpreters_counts_and_some_input_reaches_the_worst(dialect, shape):
    forest = grown("average", trees=3).replace(feature_names=["a", "b < c", "IF d"], sampling_time=0.01)
    content = emitted(forest, dialect, shape)
    own = library({FILES[dialect]: content})
    core = own.instantiate("forest")
    core.call(u=[math.nan] * 3)
    assert stated(content) == [own.shared_bytes, core.bytes, core.comparisons]


def test_the_counts_of_a_block_that_is_small_enough_to_count_by_eye():
    variables = "VAR_OUTPUT y : INT; END_VAR VAR a : ARRAY[0..2] OF LREAL; s : STRING; END_VAR"
    body = "FOR i := 1 TO 5 DO\nIF i > 9 OR i = 3 THEN\nEXIT;\nEND_IF;\nEND_FOR;"
    demo = compile_source(block(variables + " VAR_TEMP i : DINT; END_VAR", body)).instantiate("demo")
    demo.call()
    assert (demo.bytes, demo.comparisons) == (2 + 24 + 81, 3 * 3)


@pytest.mark.parametrize(
    ("method", "fault", "complaint"),
    [("declare", lambda *_: "", "header says 0 bytes"), ("_in", lambda *_: 0, "header says at most")],
)
def test_a_run_fails_a_wrong_header(monkeypatch, method, fault, complaint):
    monkeypatch.setattr(Costs, method, fault)
    trial = witnessed(grown("vote"), FLOAT64, code=CodeOptions(shape="compact", dialect="scl"))
    assert complaint in outcomes("st", "st", [trial])[0].error.log


@pytest.mark.parametrize(("runner", "dialect"), [("st", "scl"), ("st", "codesys"), ("matiec", "")])
def test_values_that_no_literal_can_say_are_exact(runner, dialect):
    trial = witnessed(EXTREME, FLOAT64, code=CodeOptions(shape="compact", dialect=dialect))
    assert_agree(outcomes("st", runner, [trial]))


@pytest.mark.parametrize("numbers", [FLOAT32, FLOAT64], ids=["float32", "float64"])
def test_one_byte_restores_the_digits_that_siemens_lacks(numbers):
    random, kind = np.random.default_rng(0), np.dtype(numbers.name).type
    # A literal is furthest off just above a power of ten, and a last place is smallest just below a power of two.
    tens = 10.0 ** random.integers(-19, 37, 2000) * random.uniform(1, 1.001, 2000)
    twos = np.outer(2.0 ** np.arange(-60, 120), 1 - np.arange(12) * float(np.finfo(kind).epsneg))
    values = np.concatenate([tens, -twos.ravel(), 10 ** random.uniform(-20, 36, 2000), [0.0, -0.0]]).astype(
        kind
    )
    firsts, rests, _, _ = plc.SIEMENS.stored(values.tolist(), numbers)
    first, rest = np.array(firsts, kind), np.array(rests, np.int8).astype(kind)
    assert (first + first * (rest * kind(plc.SIEMENS.unit(numbers)))).tobytes() == values.tobytes()


@pytest.mark.parametrize(("runner", "dialect"), [("st", "scl"), ("st", "codesys"), ("matiec", "")])
def test_the_trees_and_the_encoder_have_tables_side_by_side(runner, dialect):
    assert_agree(outcomes("st", runner, [through_encoder(AWKWARD, shape="compact", dialect=dialect)]))


@pytest.mark.parametrize("runner", ["st", "matiec"])
def test_the_exponentials_loops_reach_both_ends_of_its_range(runner):
    forests = [
        stumps("sum", [margins], base_scores=[0.0], score_index=[0], link="sigmoid")
        for margins in ((-708, -22.2), (-687.6, -44.4))
    ]
    forests.append(stumps("sum", [(709.7, 711)], base_scores=[0.0], score_index=[0], link="exp"))
    assert_agree(outcomes("st", runner, [Trial(forest, FLOAT64, BOTH_SIDES) for forest in forests]))


def test_a_block_is_held_to_the_lowest_count_that_a_comment_states_however_it_is_wrapped():
    text = """
    // Each instance of forest: 8 bytes, and at most
    // 1,200 comparisons in a call.
    // Each instance of forest_encode: 4 bytes, and at most 3 comparisons in a call.
    // Each instance of forest: 8 bytes, and at most 1,300 comparisons in a call.
    """
    assert stated_comparisons(text) == {"forest": 1200, "forest_encode": 3}


@pytest.mark.parametrize("between", [" (0.1 KiB), and", ". It makes", " (0.1 KiB),\n and"])
@pytest.mark.parametrize("before", ["", "Each instance of forest_encode: 4 bytes. "])
def test_a_count_belongs_to_the_block_that_was_named_last(before, between):
    text = f"{before}Each instance of forest: 80 bytes{between} at most 2 comparisons in a call."
    assert stated_comparisons(text) == {"forest": 2}


@pytest.mark.parametrize(
    "text",
    [
        "Each instance of forest: 80 bytes, and at most 1 comparison in a call.",
        "Each instance of FOREST : 80 bytes. At most 1 comparisons in a call.",
        "(* Each instance of forest: 80 bytes, and at *)\n(* most 1 comparisons in a call. *)",
        "Each instance of forest: at most 900 comparisons in a call, or rather at most 1 comparisons.",
    ],
)
def test_a_count_is_read_however_it_is_spelled(text):
    assert stated_comparisons(text) == {"forest": 1}

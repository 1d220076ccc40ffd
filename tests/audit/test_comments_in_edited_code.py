from dataclasses import replace

import pytest

from rfverify.generators.languages import LANGUAGES
from rfverify.harness.audit.edited import changed_decisions, changed_directives, changed_leaves, read_emitted
from rfverify.harness.engine.stumps import stumps
from tests.support import grown, rfverify, saved


@pytest.mark.parametrize(
    ("target", "before", "after"),
    [
        ("java", 'String help = """\n data/*.csv\n """;\n', "\n/* The end. */"),
        ("java", "// Lines may end so.\r", ""),
        ("rust", 'let help = "Reads\n data/*.csv";\n', "\n/* The end. */"),
        ("cpp", 'auto help = R"(Reads\n data/*.csv)";\n', "\n/* The end. */"),
        ("matlab", "%{ is no block\n", "\n%}"),
        ("matlab", "%{\nIt was 0.375.\n%}\n", ""),
        ("python", "help = '''Write\n \"\"\"'''\n", '\n"""The end."""'),
        ("python", "# Lines may end so.\r", ""),
        ("c", "#if 0\n#elif 1\n", "\n#endif"),
        ("c", "#if 0 || 1\n", "\n#endif"),
    ],
)
def test_a_moved_cutoff_is_not_taken_for_a_comment(target, before, after, tmp_path):
    forest = grown("average").replace(aggregation="sum", class_count=2, base_scores=[0.0], cutoff=0.375)
    rfverify("emit", saved(forest), "--target", target, "--out", tmp_path)
    path = tmp_path / LANGUAGES[target].file_names("forest")[-1]
    code, lines = read_emitted(path, None, None), path.read_text().split("\n")
    place = max(index for index, line in enumerate(lines) if "0.375" in line)
    lines[place] = before + lines[place].replace("0.375", "0.376") + after
    edited = replace(code, files=code.files | {path.name: "\n".join(lines).encode()})
    assert changed_decisions(edited, forest)


STUMPS = stumps("sum", [(0.25, 1), (0.125, -0.25)], cutoff=0.5)


def with_lines_of(other, target, edit, folder):
    """The code for STUMPS, with `edit` in place of the last line that the other forest changes."""
    path, texts = folder / LANGUAGES[target].file_names("forest")[-1], []
    for forest in (other, STUMPS):
        rfverify("emit", saved(forest), "--target", target, "--out", folder)
        texts.append(path.read_text().split("\n"))
    new, lines = texts
    place = max(index for index, line in enumerate(lines) if line != new[index])
    lines[place] = edit.replace("OLD", lines[place]).replace("NEW", new[place])
    path.write_text("\n".join(lines))
    return read_emitted(path, None, None)


# The backslash continues the comment, so the /* opens none.
MISREAD = "c", "// Reads C:\\data\\\n   or data/*\nNEW\n/* The end. */"


@pytest.mark.parametrize(
    ("target", "edit"),
    [
        *((target, "NEW // It's tuned.") for target in ("verilog", "sv", "c", "cpp", "java", "rust")),
        ("vhdl", "NEW -- It's tuned."),
        ("matlab", "NEW % It's tuned."),
        ("python", "NEW # It's tuned."),
        ("c", "#ifdef LEGACY\nOLD\n#else\nNEW\n#endif"),
        ("cpp", "#if 1\nNEW\n#else\nOLD\n#endif"),
        ("c", "#if 0\n#ifdef A\n#endif\nOLD\n#endif\nNEW"),
        ("verilog", "`ifdef LEGACY\nOLD\n`else\nNEW\n`endif"),
        ("rust", "#[cfg(legacy)]\nOLD\n#[cfg(not(legacy))]\nNEW"),
        ("matlab", "%{\n%{\nA note.\n%}\nOLD\n%}\nNEW"),
        ("st", "(* OLD *)\nNEW (* It's tuned. *)"),
        ("python", "NEW\nOLD"),
        ("java", "if (tuned) {\nNEW\n}\nOLD"),
        MISREAD,
    ],
)
def test_a_moved_cutoff_is_found_whatever_stands_beside_it(target, edit, tmp_path):
    assert changed_decisions(with_lines_of(STUMPS.replace(cutoff=0.501), target, edit, tmp_path), STUMPS)


@pytest.mark.parametrize(
    ("target", "edit"),
    [
        ("c", "#if 0\nNEW\n#endif\nOLD"),
        ("java", "/*\nNEW\n*/\nOLD // It's right."),
        ("verilog", "// NEW\nOLD // It's right."),
        ("st", "(*\nNEW\n*)\nOLD (* It's right. *)"),
        ("matlab", "%{\nNEW\n%}\nOLD"),
        ("python", '"""\nNEW\n"""\nOLD'),
    ],
)
def test_another_cutoff_in_a_comment_is_no_fault(target, edit, tmp_path):
    code = with_lines_of(STUMPS.replace(cutoff=0.501), target, edit, tmp_path)
    assert not changed_decisions(code, STUMPS)


def test_a_misread_comment_hides_no_leaf_and_no_directive(tmp_path):
    other = stumps("sum", [(0.25, 1), (0.125, -0.2500001)], cutoff=0.5)
    edit = MISREAD[1].replace("NEW", "#define int long\nNEW")
    code = with_lines_of(other, "c", edit, tmp_path)
    assert changed_leaves(code, STUMPS)
    assert changed_directives(code, STUMPS) == ["#define int long"]


@pytest.mark.parametrize(("literal", "is_changed"), [("0.50", False), ("0.501", True)])
@pytest.mark.parametrize("shape", ["nested", "fast"])
@pytest.mark.parametrize(
    "edit", ["const double limit = {};\nreturn scores[0] > limit;", "return (scores[0] >\n {}) ? 1 : 0;"]
)
def test_a_rewritten_cutoff_must_keep_its_number(edit, shape, literal, is_changed, tmp_path):
    rfverify("emit", saved(STUMPS), "--target", "c", "--shape", shape, "--out", tmp_path)
    path, line = tmp_path / "forest.c", "return (scores[0] > 0.5) ? 1 : 0;"
    assert line in path.read_text()
    path.write_text(path.read_text().replace(line, edit.format(literal)))
    assert bool(changed_decisions(read_emitted(path, None, None), STUMPS)) == is_changed


def test_a_negative_cutoff_may_be_given_a_name(tmp_path):
    forest, path = STUMPS.replace(cutoff=-0.5), tmp_path / "forest.c"
    rfverify("emit", saved(forest), "--target", "c", "--out", tmp_path)
    assert "> -0.5" in path.read_text()
    path.write_text(
        path.read_text().replace("> -0.5", "> LIMIT").replace("#include", "#define LIMIT -0.5\n#include", 1)
    )
    assert not changed_decisions(read_emitted(path, None, None), forest)


@pytest.mark.parametrize(("cutoff", "moved"), [(0.0, 1e-9), (0.0, 1.0), (1.0, 1.001)])
@pytest.mark.parametrize("shape", ["nested", "fast"])
def test_an_index_or_a_class_is_not_taken_for_the_cutoff(cutoff, moved, shape, tmp_path):
    forest, path = STUMPS.replace(cutoff=cutoff), tmp_path / "forest.c"
    rfverify("emit", saved(forest), "--target", "c", "--shape", shape, "--out", tmp_path)
    named = path.read_text().replace(f"scores[0] > {cutoff}", "scores[0] > LIMIT")
    assert "LIMIT" in named
    for limit in (cutoff, moved):
        path.write_text(named.replace("#include", f"#define LIMIT {limit}\n#include", 1))
        assert bool(changed_decisions(read_emitted(path, None, None), forest)) == (limit == moved)

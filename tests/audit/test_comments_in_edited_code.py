from dataclasses import replace

import pytest

from rfverify.generators.languages import LANGUAGES
from rfverify.harness.audit.edited import changed_decisions, read_emitted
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

import pytest

from rfverify.generators.batch_calls import batch_calls_in
from rfverify.generators.languages import LANGUAGES
from rfverify.model.combining import Outputs


@pytest.mark.parametrize(
    ("code", "has_call"),
    [
        ("""char quote = '"'; void predictMany() { log(""); }""", True),
        ("""char quote = '\\"'; String all = "data/*";\nvoid predictMany() {} /* end */""", True),
        ("// Lines may end so.\rvoid predictMany() {}", True),
        ("""// predictMany\n/* predictMany */ String name = "'\\"' predictMany";""", False),
    ],
)
def test_only_comments_and_strings_hide_a_batch_call(code, has_call):
    assert bool(batch_calls_in([code], "forest", LANGUAGES["java"], Outputs(y=1))) == has_call


@pytest.mark.parametrize(
    ("target", "before"),
    [
        ("java", 'String help = """\n  Reads data/*.csv, or \\""" more/*\n  """;'),
        ("rust", 'const HELP: &str = "Reads\n data/*.csv";'),
        ("rust", 'const HELP: &str = r#"Reads "data/*.csv" \\"#;'),
        ("rust", 'const ROOT: &str = r"C:\\"; const ALL: &str = "data/*";'),
        ("rust", '/* Was: /* wider */ a 3" pipe */'),
        ("rust", "// A comment goes on\r over data/*"),
        ("cpp", 'auto help = u8R"x(Reads )"\n data/*.csv)x";'),
        ("cpp", 'auto help = PRIxPTR"(";'),
        ("c", 'const char *help = "Reads \\\r\n data/*.csv";'),
    ],
)
def test_what_a_string_or_comment_holds_hides_no_batch_call_after_it(target, before):
    language = LANGUAGES[target]
    name = language.batch_name.format("forest", "predict")
    for middle, has_call in ((f"{name}()", True), (f'/* {name} */ "{name}" // {name}', False)):
        code = f'{before}\n{middle}\n/* The end. */ ")"'
        assert bool(batch_calls_in([code], "forest", language, Outputs(y=1))) == has_call

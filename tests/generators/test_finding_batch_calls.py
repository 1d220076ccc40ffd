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

"""Compiled templates are kept between runs, and must never change what is emitted."""

import jinja2
import pytest

import rfverify
from rfverify.generators import environment
from rfverify.generators.languages import literals
from tests.support import grown


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "user_cache_path", lambda name: tmp_path / "cache")
    yield tmp_path / "cache"
    environment._templates.cache_clear()


def afresh(source):
    """What a new process makes of a template that always has the same name."""
    environment._templates.cache_clear()
    templates = environment._templates()
    templates.loader = jinja2.DictLoader({"one": source})
    return templates.get_template("one").render()


def test_a_second_run_compiles_nothing(cache, monkeypatch):
    assert afresh("{{ 1 + 1 }}") == "2"
    monkeypatch.setattr(jinja2.Environment, "compile", None)
    assert afresh("{{ 1 + 1 }}") == "2"


def test_an_entry_serves_only_its_own_text_and_options(cache, monkeypatch):
    assert afresh("old") == "old"
    assert afresh("new\n") == "new\n"
    monkeypatch.setitem(environment._OPTIONS, "keep_trailing_newline", False)
    assert afresh("new\n") == "new"


def test_an_entry_holds_no_result_of_a_filter(cache, monkeypatch):
    assert afresh("{{ 5 | unsigned(3) }}") == "3'd5"
    monkeypatch.setattr(literals, "verilog_unsigned", lambda *_: "mended")
    assert afresh("{{ 5 | unsigned(3) }}") == "mended"


def test_formats_that_share_an_entry_keep_their_own_literals(cache):
    environment._templates.cache_clear()
    for numbers, three in (("float64", "3.0"), ("float32", "3.0f")):
        rfverify.emit(grown("average"), "c", cache / numbers, numbers=numbers)
        assert f"(x / {three})" in (cache / numbers / "forest.c").read_text()


def test_a_cache_that_is_cut_short_or_cannot_be_written_is_passed_over(cache):
    assert afresh("{{ 1 + 1 }}") == "2"
    (entry,) = (cache / "templates").iterdir()
    whole = entry.read_bytes()
    for length in (0, 20, len(whole) - 9):
        entry.write_bytes(whole[:length])
        assert afresh("{{ 1 + 1 }}") == "2"
    entry.unlink()
    entry.parent.rmdir()
    entry.parent.write_text("a file, where the folder should be")
    assert afresh("{{ 1 + 1 }}") == "2"

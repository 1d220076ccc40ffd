from types import SimpleNamespace

from rfverify.common import memory


def test_a_pause_that_starts_as_another_ends_leaves_the_collector_on(monkeypatch):
    gc = SimpleNamespace(is_on=False)

    def isenabled():
        was_on, gc.is_on = gc.is_on, True  # Another thread's pause ends just after the question.
        return was_on

    gc.isenabled = isenabled
    gc.enable, gc.disable = lambda: setattr(gc, "is_on", True), lambda: setattr(gc, "is_on", False)
    monkeypatch.setattr(memory, "gc", gc)
    with memory.collector_paused():
        pass
    assert gc.is_on

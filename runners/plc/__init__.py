"""A strict interpreter for a subset of IEC 61131-3 Structured Text (see docs/structured-text.md)."""

from rfverify.runners.plc.configuration import Task
from rfverify.runners.plc.costs import stated_comparisons
from rfverify.runners.plc.dialects import plain_text
from rfverify.runners.plc.errors import StError
from rfverify.runners.plc.instance import Instance
from rfverify.runners.plc.library import Library, compile_source

__all__ = ["Instance", "Library", "StError", "Task", "compile_source", "plain_text", "stated_comparisons"]

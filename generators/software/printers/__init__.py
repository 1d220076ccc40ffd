"""A printer for each software language."""

from rfverify.generators.software.printer import Printer
from rfverify.generators.software.printers import c, cpp, java, matlab, python, rust, st

PRINTERS: dict[str, type[Printer]] = {
    "c": c.C,
    "cpp": cpp.Cpp,
    "java": java.Java,
    "matlab": matlab.Matlab,
    "python": python.Python,
    "rust": rust.Rust,
    "st": st.StructuredText,
}

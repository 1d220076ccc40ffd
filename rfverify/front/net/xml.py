"""Write XML. Text goes in only as text, so a user's name cannot become markup."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rfverify.common.writing import GENERATED, sealed
from rfverify.model.forest import Forest


def add(parent: Element, tag: str, text: str | None = None, /, **attributes: object) -> Element:
    element = SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})
    element.text = text
    return element


def document(root: Element, forest: Forest, doctype: str = "") -> str:
    """In ASCII, with character references: the encoding that CPN Tools declares is not UTF-8."""
    indent(root, " ")
    return sealed(
        f'<?xml version="1.0" encoding="iso-8859-1"?>\n{doctype}'
        f"<!-- {GENERATED}. {forest.summary()}; SHA-256 {forest.digest} -->\n"
        f"{tostring(root, encoding='us-ascii').decode()}\n"
    )

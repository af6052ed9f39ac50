"""A Griffe extension for two forms in our docstrings: a return value in prose, and arguments in groups."""

import re
import textwrap
from itertools import groupby

import griffe

_PROSE = re.compile(r"(?<=^Returns\n-------\n)(?!\w+ : )(?:.+\n?)+", re.MULTILINE)


class Tidy(griffe.Extension):
    def on_function(self, *, func: griffe.Function, **_) -> None:
        if func.docstring is None:
            return
        # Griffe reads an unindented line as a type, and a lone colon as "no name, no type".
        func.docstring.value = _PROSE.sub(
            lambda m: ":\n" + textwrap.indent(m[0], "    "), func.docstring.value
        )
        for section in func.docstring.parsed:
            if section.kind is griffe.DocstringSectionKind.parameters:
                section.value = [
                    griffe.DocstringParameter(", ".join(each.name for each in group), description=text)
                    for text, group in groupby(section.value, lambda each: each.description)
                ]

"""R formulas: from text and a table to the inputs and the response of a network."""

from pycito.formula.columns import Columns
from pycito.formula.embeddings import Embedding
from pycito.formula.encoder import Encoder
from pycito.formula.inputs import Design
from pycito.formula.multimodal.branches import Branch, read_multimodal
from pycito.formula.response import Response
from pycito.formula.syntax.terms import has_intercept, split_formula
from pycito.formula.tables.frames import as_frame
from pycito.formula.variables import Variable

__all__ = [
    "Branch",
    "Columns",
    "Design",
    "Embedding",
    "Encoder",
    "Response",
    "Variable",
    "as_frame",
    "has_intercept",
    "read_multimodal",
    "split_formula",
]

"""R formulas: from text and a table to the inputs and the response of a network."""

from pycito.formula.columns import Columns
from pycito.formula.embeddings import Embedding
from pycito.formula.encoder import Encoder
from pycito.formula.frames import as_frame
from pycito.formula.inputs import Design
from pycito.formula.response import Response
from pycito.formula.variables import Variable

__all__ = ["Columns", "Design", "Embedding", "Encoder", "Response", "Variable", "as_frame"]

"""The program of docs/architecture.md in release 0.1."""

import nsc
from nsc import R, V


def residual(width, output, source):
    """output(X) = source(X) + tanh(W source(X))"""
    x = R.get(source)(V.X)
    return lambda: [
        R.get(output)(V.X) <= x,
        (R.get(output)(V.X) <= x[width, width]) | [nsc.Transformation.TANH],
    ]


template = nsc.Template(residual(2, "h", "x"))
assert len(nsc.compile(template).weights) == 1

"""`nsc.draw`, with PyNeuraLogic's arguments."""

from __future__ import annotations

import io
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nsc.compat.environment import get_default_graphviz_path
from nsc.errors import ArgumentError, NscError
from nsc.explain.drawing import FORMATS, Drawing

__all__ = [
    "draw_grounding",
    "draw_model",
    "draw_sample",
    "model_to_dot_source",
    "sample_to_dot_source",
]


def draw_model(
    model: Any,
    filename: str | os.PathLike[str] | None = None,
    show: bool = True,
    img_type: str = "png",
    value_detail: int = 0,
    graphviz_path: str | None = None,
    *styling: Any,
    draw_ipython: bool = True,
    **more_styling: Any,
) -> Drawing | bytes | None:
    """Write the picture to `filename`, or else show it or, without `show`, return its bytes."""
    drawing, program = model._drawing(), graphviz_path or get_default_graphviz_path()
    if filename is not None:
        ending = Path(filename).suffix[1:].lower()
        Path(filename).write_bytes(
            _render(drawing, ending if ending in FORMATS else img_type, program)
        )
        return None
    if not (show and draw_ipython):
        return _render(drawing, img_type, program)
    if "ipykernel" in sys.modules:
        return drawing
    if find_spec("matplotlib") is None:
        raise ArgumentError("showing a drawing needs matplotlib", hint="or pass a filename")
    from matplotlib import pyplot

    pyplot.figure().add_axes((0, 0, 1, 1)).imshow(
        pyplot.imread(io.BytesIO(_render(drawing, "png", program)))
    )
    pyplot.axis("off")
    pyplot.show()
    return None


def model_to_dot_source(model: Any, value_detail: int = 0) -> str:
    return model._drawing().dot


draw_sample = draw_grounding = draw_model
sample_to_dot_source = model_to_dot_source


def _render(drawing: Drawing, kind: str, program: str | None) -> bytes:
    if (kind := kind.lower()) not in FORMATS:
        raise ArgumentError(f"img_type must be one of {', '.join(FORMATS)}, not {kind!r}")
    if kind == "dot":
        return drawing.dot.encode()
    if program is None:
        return drawing._render(kind)
    try:
        command = [program, f"-T{kind}"]
        return subprocess.run(
            command, input=drawing.dot.encode(), capture_output=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise NscError(f"graphviz_path={program!r} could not render: {error}") from None

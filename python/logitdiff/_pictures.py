"""Draws pictures, and has a model's processor read them."""

from __future__ import annotations

import base64
import io
import json
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from ._errors import Declined, InputError
from ._protocol import Draw

_SHAPES = 12


def draw(request: Draw) -> str:
    """Shapes up to every edge, with thin lines between them, so that a crop, a stretch or another filter all show."""
    try:
        from PIL import Image, ImageDraw
    except ImportError as error:
        raise Declined("pillow is not installed") from error

    width, height = request.width, request.height
    dice = random.Random(width * height)
    picture = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(picture)
    for index in range(_SHAPES):
        left, top = dice.randrange(width), dice.randrange(height)
        box = (left - width // 5, top - height // 5, left + width // 5, top + height // 5)
        (pen.ellipse if index % 2 else pen.rectangle)(box, fill=tuple(dice.randrange(256) for _ in "RGB"))
        pen.line((left, 0, dice.randrange(width), height), fill="black")
    file = io.BytesIO()
    picture.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def processor_of(name: str, revision: str | None = None) -> Any:
    with _declining():
        return _processor(name, revision)


def process(processor: Any, body: str, *, tokenize: bool = True) -> Any:
    """The model's inputs for a request to a chat route, or else only its prompt."""
    messages = json.loads(body)["messages"]
    for part in (part for message in messages for part in message["content"]):
        if "image_url" in part:
            part |= {"type": "image", "url": part.pop("image_url")["url"]}
    as_tensors = {"tokenize": True, "return_dict": True, "return_tensors": "pt"} if tokenize else {}
    with _declining():
        return processor.apply_chat_template(messages, add_generation_prompt=True, **as_tensors)


@contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise Declined(f"the model's processor says {' '.join(str(error).split())[:200]!r}") from error


@cache
def _processor(name: str, revision: str | None) -> Any:
    from transformers import AutoProcessor

    return AutoProcessor.from_pretrained(name, revision=revision, trust_remote_code=False)

"""Puts a card into a TFLite file, as metadata that other tools pass over."""

import flatbuffers
import msgspec
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bittern.card import Card
from bittern.model import BLANK_SEAL, CARD_KEY, SEAL_KEY, seal


def with_card(flatbuffer: bytes, card: Card) -> bytes:
    """`flatbuffer` is a graph that has no card yet."""
    model = schema.ModelT.InitFromPackedBuf(flatbuffer, 0)
    for key, content in [(CARD_KEY, msgspec.json.encode(card)), (SEAL_KEY, BLANK_SEAL)]:
        entry, buffer = schema.MetadataT(), schema.BufferT()
        entry.name, entry.buffer = key, len(model.buffers)
        buffer.data = np.frombuffer(content, np.uint8)
        model.buffers.append(buffer)
        model.metadata = [*(model.metadata or []), entry]
    builder = flatbuffers.Builder(len(flatbuffer))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return seal(bytes(builder.Output()))

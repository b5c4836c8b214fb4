"""The documents inside a ConfigMap, which is how a scheduler's configuration is usually deployed."""

import re
from collections.abc import Iterator

from muster.offline.files.documents import Document, parse_documents
from muster.offline.files.fields import Fields


def embedded(config_map: Document, wanted: re.Pattern[str]) -> Iterator[Document]:
    """Those of the entries in which `wanted` is found. Others may be in any format. Raises UserError."""
    with config_map.blamed():
        entries = Fields(config_map.data).child("data").data
    for key, text in entries.items():
        if isinstance(text, str) and wanted.search(text):
            yield from parse_documents(text, f"{config_map.source}[{key}]")

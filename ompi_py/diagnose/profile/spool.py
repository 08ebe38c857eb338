"""Reading the file in which rank 0 has collected the ranks' records, one part in memory at a time."""

from __future__ import annotations

import json
import os
from array import array
from collections import defaultdict
from typing import Any, BinaryIO

from ...instrument.record import CHUNK_HEADER_SIZE, Part, read_chunk_header


class Spool:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._extents: defaultdict[tuple[int, Part], array[int]] = defaultdict(lambda: array("Q"))
        file.seek(0)
        while header := file.read(CHUNK_HEADER_SIZE):
            rank, part, size = read_chunk_header(header)
            self._extents[rank, part].extend((file.tell(), size))
            file.seek(size, os.SEEK_CUR)
        self.job: dict[str, Any] = json.loads(self.read(0, Part.JOB))
        self.size = len(self.job["hosts"])
        self.ranks = [rank for rank in range(self.size) if (rank, Part.TOTALS) in self._extents]
        """Those whose records are whole."""

    def read(self, rank: int, part: Part) -> bytes:
        extents, pieces = self._extents.get((rank, part), array("Q")), []
        for start, size in zip(extents[::2], extents[1::2], strict=True):
            self._file.seek(start)
            pieces.append(self._file.read(size))
        return b"".join(pieces)

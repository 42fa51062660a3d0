"""How a study's replicates are divided: into pieces that are stored, and batches that are run."""

from collections.abc import Iterator
from typing import NamedTuple

from survmix_cli.commands.study.plan import Plan

PIECE, BATCH, BATCH_ROWS = 10, 200, 100_000
LEAST_BATCHES = 8  # so that the workers finish together


class Piece(NamedTuple):
    """Some replicates of one scenario."""

    key: str
    plan: Plan
    replicates: range
    rows: int
    quick: bool  # its fits gain from being many at once


def pieces_of(plan: Plan, rows: int, quick: bool) -> list[Piece]:
    """Divide the replicates. The edges do not depend on the total, so a longer study can reuse a shorter one."""
    key, total = plan.key, plan.scenario.study.replicates
    size = max(min(PIECE, BATCH_ROWS // rows), 1)
    ranges = (range(start, min(start + size, total)) for start in range(0, total, size))
    return [Piece(f"{key} {span.start}-{span.stop}", plan, span, rows, quick) for span in ranges]


def batches_of(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Gather pieces into batches. The first is one piece, to show a fault soon; equal sizes may share one."""
    most = min(BATCH, sum(len(piece.replicates) for piece in pieces) // LEAST_BATCHES)
    batch, count = pieces[:1], BATCH
    for piece in sorted(pieces[1:], key=lambda piece: piece.rows):
        count += len(piece.replicates)
        is_full = count > min(most, BATCH_ROWS / piece.rows)
        if is_full or not piece.quick or piece.rows != batch[0].rows:
            yield batch
            batch, count = [], len(piece.replicates)
        batch.append(piece)
    yield batch

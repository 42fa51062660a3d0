"""How a study's replicates are divided: into pieces that are stored, and batches that are run."""

from collections.abc import Iterator
from typing import NamedTuple

from survmix_cli.commands.study.plan import Plan

PIECE, BATCH, BATCH_ROWS = 10, 50, 100_000
LEAST_BATCHES = 8  # so that the workers finish together


class Piece(NamedTuple):
    """Some replicates of one scenario."""

    key: str
    plan: Plan
    replicates: range
    rows: int


def pieces_of(plan: Plan, rows: int) -> list[Piece]:
    """Divide the replicates. The edges do not depend on the total, so a longer study can reuse a shorter one."""
    key, total = plan.key, plan.scenario.study.replicates
    size = max(min(PIECE, BATCH_ROWS // rows), 1)
    ranges = (range(start, min(start + size, total)) for start in range(0, total, size))
    return [Piece(f"{key} {span.start}-{span.stop}", plan, span, rows) for span in ranges]


def batches_of(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Gather pieces of a scenario, to be set up once. The first batch is one piece, to show a fault soon."""
    most = min(BATCH, sum(len(piece.replicates) for piece in pieces) // LEAST_BATCHES)
    batch, count = pieces[:1], BATCH
    for piece in pieces[1:]:
        count += len(piece.replicates)
        if count > min(most, BATCH_ROWS / piece.rows) or piece.plan is not batch[0].plan:
            yield batch
            batch, count = [], len(piece.replicates)
        batch.append(piece)
    yield batch

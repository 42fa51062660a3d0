"""Progress reports for work that is done in batches."""

from collections.abc import Callable, Iterable, Iterator

from survmix_cli.results import Progress


def with_progress[Batch](
    batches: Iterable[Batch], report: Progress, task: str, total: int, size: Callable[[Batch], int]
) -> Iterator[Batch]:
    report(task, done := 0, total)
    for batch in batches:
        yield batch
        report(task, done := done + size(batch), total)

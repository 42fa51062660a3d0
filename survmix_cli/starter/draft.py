"""A commented spec for a data file, cut back until it runs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from survmix_cli.assembly.job import Job
from survmix_cli.data.columns import Column
from survmix_cli.data.dataset import load_dataset
from survmix_cli.data.files.reading import read_sheet
from survmix_cli.data.names import Request
from survmix_cli.errors import EstimationError, InputError, Problem, listing
from survmix_cli.estimators.fit_spec import fit_spec
from survmix_cli.families import CATALOGUE
from survmix_cli.spec.formula import Variable
from survmix_cli.spec.load import check_spec
from survmix_cli.spec.schema import EACH_ROW, UNIT
from survmix_cli.spec.source import Source, parse
from survmix_cli.spec.writing import inline, path_from
from survmix_cli.starter.clues import Clue, combinations
from survmix_cli.starter.reading import BARE, Reading
from survmix_cli.starter.responses import readings

MOST_LEVELS, MOST_TREATMENTS = 30, 4
HEADING = """\
# Written by `survmix init`. Check every line marked GUESS before you trust a result.
# Then: survmix fit SPEC, survmix envelope SPEC"""


@dataclass(frozen=True)
class Draft:
    text: str
    fault: str | None  # why it does not run yet
    doubts: list[str]  # about values that the file does not give


def draft_spec(data: Path, tab: str | None, folder: Path) -> Draft:
    """Draft a spec for this data file, to be saved in `folder`."""
    request = Request(sheet=tab)
    sheet, _ = read_sheet(data, request, lambda _, m: InputError(Problem(str(data), None, m)))
    columns = [Column(sheet, name, (), None) for name in sheet.columns]
    filled = sum((~column.missing * 1 for column in columns), np.zeros(sheet.size, int))
    rows = np.flatnonzero(filled >= min(2, max(len(columns), 1)))
    clues = [Clue(column, rows) for column in columns] if len(rows) else []
    source = {"path": path_from(folder, data)} | ({"sheet": sheet.tab} if sheet.tab else {})
    first, counted = None, False
    with np.errstate(all="ignore"):
        for reading in islice(readings(clues), 5):
            if first and counted:  # a count sheet with a slip in it is still a count sheet
                break
            counted = "counts" in reading.keys
            doubts = [
                f'put your answer in place of the "?" for `{key}`: {reading.keys[key][1]}.'
                for key in reading.invented
            ]
            for terms in _models(clues, reading):
                trial = _text(source, reading, clues, *terms)
                draft = Draft(_undecided(trial, reading), _fault(trial, folder), doubts)
                if draft.fault is None:
                    return draft
                if sheet.file in draft.fault and len(doubts) == len(reading.invented):
                    doubts = [*doubts, f"a fuller model was cut back for this slip: {draft.fault}"]
                first = first or draft
    if first is None:
        message = (
            f"no column looks like times or counts (the columns are: {listing(sheet.columns)}). "
            f"Run `survmix init` without a file for an example to adapt."
        )
        raise InputError(Problem(sheet.file, None, message))
    return first


def _undecided(text: str, reading: Reading) -> str:
    """Put "?" in place of each invented value. It let the draft be tried, but the user must give the real one."""
    for key in reading.invented:
        value, meaning = reading.keys[key]
        question = f'  {key}: "?"'
        text = text.replace(_line(key, value, meaning, 2), f"{question:<34} # {meaning}")
    return text


def _fault(text: str, folder: Path) -> str | None:
    source = Source("the spec")
    try:
        loaded = check_spec(parse(text, source), source, folder)
        fit_spec(Job(loaded, load_dataset(loaded)))
    except (InputError, EstimationError) as error:
        return str(error)
    return None


def _name(clue: Clue) -> str:
    return Variable(clue.name, (clue.name,)).text


def _models(clues: list[Clue], reading: Reading) -> Iterator[tuple[list[Clue], list[str]]]:
    """Yield the treatments and random terms to try, from the fullest guess down."""
    free = reading.free(clues)
    usable = [c for c in free if "`" not in c.name and len(c.filled) > 0.8 * len(c.rows)]
    repeated = [c for c in usable if 1 < len(c.labels) <= len(c.rows) / 2 and not c.is_date]
    groups = [c for c in repeated if c.named("cage", "block")]
    treatments: list[Clue] = []
    for clue in sorted(repeated, key=lambda clue: not clue.named("treatment")):
        labelled = not clue.is_number or (clue.named("treatment") and len(clue.labels) <= 8)
        other_role = clue.named("cage", "block", "ignored", "count", "lost")
        other_role |= clue.named("sample") and reading.distribution != "weibull"
        adds = combinations([*treatments, clue]) > combinations(treatments)
        if labelled and not other_role and adds and len(clue.labels) <= MOST_LEVELS:
            treatments.append(clue)
    treatments = treatments[:MOST_TREATMENTS]
    blocks = [clue for clue in groups if not clue.named("cage")][:1]
    random = [_name(clue) for clue in blocks]
    if reading.distribution != "weibull":
        random = _strata_of_a_trial(repeated, treatments)
        random += [EACH_ROW] if reading.distribution == "binomial" else []
    elif "counts" in reading.keys:
        random.append(UNIT)
    elif cages := [clue for clue in groups if clue.named("cage")]:
        random.append(_cage(max(cages, key=lambda clue: len(clue.labels)), blocks, treatments))
    for count in range(len(treatments), -1, -1):
        yield from ((treatments[:count], random[skip:]) for skip in range(max(len(random), 1)))
    yield from ((treatments[:count], []) for count in range(len(treatments), -1, -1) if random)


def _strata_of_a_trial(clues: list[Clue], treatments: list[Clue]) -> list[str]:
    """Nest replicates, blocks, plots and samples, each inside the last, for as long as they hold several rows."""
    blocks = [c for c in clues if c.named("block", "replicate")]
    blocks.sort(key=lambda clue: not clue.named("replicate"))
    samples = [c for c in clues if c.named("cage", "sample") and c not in blocks]
    steps = [*zip(blocks), *[treatments] * bool(blocks), *zip(samples)]
    terms = []
    inside = list[Clue]()
    for step in steps:
        before, inside = combinations(inside), [*inside, *step]
        if before < combinations(inside) < len(clues[0].rows):
            terms.append(":".join(map(_name, inside)))
    return terms


def _cage(cage: Clue, blocks: list[Clue], treatments: list[Clue]) -> str:
    """Write the cage's term. A few labels that recur in every block or treatment are taken to be nested in it."""
    outer = [c for c in (*blocks, *treatments) if combinations([cage, c]) > len(cage.labels)]
    return ":".join(map(_name, [*outer, cage] if len(cage.labels) <= 10 else [cage]))


def _line(key: str, value: Any, guess: str = "", indent: int = 0) -> str:
    line = f"{' ' * indent}{key}: {inline(value)}"
    return f"{line:<34} # GUESS: {guess}" if guess else line


def _text(
    source: dict[str, str],
    reading: Reading,
    clues: list[Clue],
    treatments: list[Clue],
    random: list[str],
) -> str:
    lines = [HEADING, "data:", _line("path", source["path"], indent=2)]
    if "sheet" in source:
        lines.append(_line("sheet", source["sheet"], "the largest sheet, unless you named one", 2))
    if weights := reading.weights:
        lines.append(_line("weights", weights.name, "how many individuals each row stands for", 2))
    if numeric := [clue.name for clue in treatments if clue.is_number]:
        lines.append(_line("factors", numeric, "labels, not amounts; remove one to fit a slope", 2))
    if BARE in reading.keys:
        lines.append(_line(BARE, *reading.keys[BARE]))
    else:
        lines += ["response:", *(_line(key, *guess, 2) for key, guess in reading.keys.items())]
    timed = reading.distribution == "weibull"
    suited = [name for name, entry in CATALOGUE.items() if (entry.support == "lifetime") == timed]
    lines.append(f"# Distributions: {', '.join(suited)}")
    advice = "a usual first choice; `survmix envelope` checks it"
    lines.append(_line("distribution", reading.distribution, advice))
    formula = " + ".join(map(_name, treatments)) or "1"
    lines.append(_line("location", formula, "what changes the response; a * b adds an interaction"))
    if reading.distribution != "binomial":
        lines.append("# scale: treatment                 # lets the spread differ too")
    if random:
        lines.append(_line("random", random, "individuals kept together are not independent"))
    else:
        lines.append(f"{'# random: [cage]':<34} # if individuals were kept in groups, name them")
    for dose in (c for c in treatments if c.is_number and reading.distribution == "binomial"):
        lines.append(
            f"# For an LC50, take {inline(dose.name)} out of `factors`, write log10() round it, and see `means.dose`."
        )
    written = "\n".join(line.partition(" # ")[0] for line in lines if not line.startswith("#"))
    spare = (c.name for c in reading.free(clues) if c.labels)
    if unused := [
        inline(n) for n in spare if not re.search(rf"(?<!\w){re.escape(n)}(?!\w)", written)
    ]:
        lines.append(f"# Columns not used: {listing(unused, 30)}")
    return "\n".join(lines) + "\n"

"""Commands that come before an analysis."""

import json
from pathlib import Path

import click

from survmix_cli.cli.endings import endings
from survmix_cli.errors import InputError, Problem
from survmix_cli.output.messages import emit, say


@click.command()
@click.argument("data", required=False, type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="PLACE",
    default=Path(),
    help="A folder, a .yaml file, or - for standard output. Default: here, named after the data.",
)
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook. Default: the largest.")
def init(data: Path | None, out: Path, sheet: str | None) -> None:
    """Write a first spec for a data file, or an example with its data."""
    with endings(data or "example"):
        named = out.suffix in (".yaml", ".yml")
        folder = out.parent if named or out == Path("-") else out
        files, warnings = _starter(data, sheet, folder)
        name = next(iter(files))
        if out == Path("-") and data:
            emit(files[name].decode().rstrip())
        else:
            paths = {out if named and n == name else folder / n: text for n, text in files.items()}
            _create(paths)
            check = "Check the lines marked GUESS, then run" if data else "Now run"
            saved = " and ".join(map(str, paths))
            say("saved", f"{saved}. {check}: survmix fit {next(iter(paths))}")
        for warning in warnings:
            say("warning", warning)


def _starter(
    data: Path | None, sheet: str | None, folder: Path
) -> tuple[dict[str, bytes], list[str]]:
    if data is None:
        from survmix_cli.starter.example import example_files

        return example_files(), []
    if data == Path("-"):
        message = "a spec must name its data. Save them to a file first."
        raise InputError(Problem("init", None, message))
    from survmix_cli.starter.draft import draft_spec

    draft = draft_spec(data, sheet, folder)
    faults = [f"the spec does not run yet: {draft.fault}"] if draft.fault else []
    return {f"{data.stem}.yaml": draft.text.encode()}, faults + draft.doubts


def _create(files: dict[Path, bytes]) -> None:
    made: list[Path] = []
    for path, content in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                made.append(path)
                file.write(content)
        except OSError as error:
            for created in made:
                created.unlink()
            message = f"cannot create this file: {error.strerror}. Choose another place with --out."
            raise InputError(Problem(str(path), None, message)) from None


@click.command("compile")
def compile_models() -> None:
    """Compile all the fitters now, so that no analysis waits for that."""
    with endings("compile"):
        from survmix_cli.cli.rehearsal import rehearse
        from survmix_cli.numerics.compiler import cache
        from survmix_cli.output.progress import progress_bar

        if not cache.is_writable():
            message = "cannot write here. Set SURVMIX_CACHE to a folder for the compiled code."
            raise InputError(Problem(str(cache.folder()), None, message))
        with progress_bar() as progress:
            rehearse(progress)
        say("saved", f"the compiled fitters in {cache.folder()}")


@click.command()
def schema() -> None:
    """Print the spec's JSON Schema, for an editor."""
    from survmix_cli.spec.schema import json_schema

    with endings("schema"):
        emit(json.dumps(json_schema(), indent=1))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script for tab completion.

    For bash, add this to ~/.bashrc:  eval "$(survmix completion bash)"
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script is not None
    with endings("completion"):
        emit(script(context.find_root().command, {}, "survmix", "_SURVMIX_COMPLETE").source())

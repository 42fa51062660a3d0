"""A study's spec as ordinary ones: for each scenario, the truth and every model that is fitted."""

from dataclasses import replace
from typing import Any, NamedTuple

from survmix_cli.errors import quoted
from survmix_cli.spec.load import Loaded, check_spec, simulated_response
from survmix_cli.spec.schema import PREDICTORS
from survmix_cli.spec.source import Source
from survmix_cli.spec.study import Study, scenarios

MODEL_KEYS: tuple[str, ...] = ("distribution", *PREDICTORS, "random", "link", "quasi")
MODEL_KEYS += ("transform", "ties", "strata", "method", "assume")


class Scenario(NamedTuple):
    values: dict[str, str]
    study: Study
    truth: Loaded
    models: dict[str, Loaded]
    pilot: Loaded | None

    @property
    def name(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.values.items()) or "all"


def all_scenarios(loaded: Loaded) -> list[Scenario]:
    if not loaded.spec.study:
        message = "there is no `study` section. Add one, with a `design` and its `truth`."
        raise loaded.source.error((), message)
    return [_scenario(loaded, *scenario) for scenario in scenarios(loaded.written, loaded.source)]


def _scenario(loaded: Loaded, values: dict[str, str], written: dict[str, Any]) -> Scenario:
    source, has_pilot = loaded.source, "data" in written
    given = check_spec(written, source, loaded.folder)
    study, carried = given.spec.study, (*MODEL_KEYS, "control", "envelope", "diagnose", "seed")
    kept = {key: written[key] for key in carried if key in written}
    assert study
    if not has_pilot and not study.design:
        raise source.error(("study",), "give a `design`, or a pilot's `data` and `response`.")
    if study.follow_up and not given.spec.is_lifetime:
        message = f"this is for times, and {given.spec.distribution} has none. Remove it."
        raise source.error(("study", "follow_up"), message)
    counted = given.spec.support == "trials"
    if (study.trials and not counted) or (counted and study.design and not study.trials):
        message = "a binomial design needs `trials`, for each row; no other takes it."
        raise source.error(("study", "trials"), message)
    shared = kept | {"data": "-", "response": simulated_response(given.spec.distribution)}
    models = {name: _model(shared, name, keys or {}, loaded) for name, keys in study.models.items()}
    truth = check_spec(shared, source, loaded.folder)
    for name, model in models.items():
        if model.spec.is_lifetime != truth.spec.is_lifetime:
            message = "this model is for another kind of response. Remove it."
            raise source.error(("study", "models", name), message)
    models = models or {str(truth.spec.distribution): truth}
    pilot = replace(given, data_path=loaded.data_path, content=loaded.content)
    return Scenario(values, study, truth, models, pilot if has_pilot else None)


def _model(shared: dict[str, Any], name: str, changes: dict[str, Any], loaded: Loaded) -> Loaded:
    place, source = ("study", "models", name), loaded.source
    for key in set(changes) - set(MODEL_KEYS):
        message = f"{quoted(key)} is no part of a model. Use: {', '.join(MODEL_KEYS)}."
        raise source.error((*place, key), message)
    lines = {at: line for at, line in source.lines.items() if not at or at[0] not in changes}
    lines |= {at[3:]: line for at, line in source.lines.items() if at[:3] == place}
    return check_spec(shared | changes, Source(source.name, lines, source.overrides), loaded.folder)

"""Count sheets against the individuals that they count."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from helpers import assay, codes, loglik, row
from hypothesis import given, settings
from hypothesis import strategies as st

from survmix_cli.errors import EstimationError, InputError

DAYS = [2, 4, 7, 11]
BOUNDS = {"lower": "lower", "upper": "upper"}
LONG = {"time": "day", "count": "count", "unit": ["cage"], "at_start": 15}


def watch(seed):
    """Cages with missed inspections and escapes, followed insect by insect and counted."""
    rng, insects, counts = np.random.default_rng(seed), [], []
    for cage, own in assay(seed, end=1e9).groupby("cage"):
        labels = {"cage": cage, "spray": own.spray.iloc[0]}
        alive = list(own.time)
        last = 0
        total = 0
        for day in DAYS:
            if day != DAYS[0] and rng.random() < 0.2:
                counts.append(labels | {"day": day})
                continue
            dead, alive = sum(t <= day for t in alive), [t for t in alive if t > day]
            lost = int(len(alive) > 0 and rng.random() < 0.3)
            insects += [labels | {"lower": last, "upper": day}] * dead + [
                labels | {"lower": day}
            ] * lost
            alive, last, total = alive[lost:], day, total + dead
            counts.append(
                labels
                | {"day": day, "new": dead, "cumulative": total, "alive": len(alive), "lost": lost}
            )
        insects += [labels | {"lower": last}] * len(alive)
    return pd.DataFrame(insects), pd.DataFrame(counts)


@given(st.integers(0, 1000), st.sampled_from(["new", "cumulative", "alive"]))
def test_both_layouts_equal_the_individuals(lab, seed, kind):
    insects, counts = watch(seed)
    expected = lab.run(insects, response=BOUNDS, location="spray", random=["cage"])
    wide = counts.pivot(index=["cage", "spray"], columns="day", values=[kind, "lost"])
    wide.columns = [f"{name}{day}" for name, day in wide.columns]
    columns = {
        key: {f"{name}{day}": day for day in DAYS}
        for key, name in (("inspections", kind), ("lost", "lost"))
    }
    for data, response in (
        (counts.sample(frac=1, random_state=seed), LONG | {"count": kind, "lost": "lost"}),
        (wide.reset_index(), columns | {"at_start": 15}),
    ):
        found = lab.run(
            data, response=response | {"counts": kind}, location="spray", random=["unit"]
        )
        assert loglik(found) == pytest.approx(loglik(expected), abs=1e-6)
        assert found["summary"].n[0] == 120 and found["summary"].dropped[0] == 0
        assert found["coefficients"].df.equals(expected["coefficients"].df)


def sheet(*counts, **more):
    days = pd.DataFrame({"cage": [1, 1, 1, 2, 2, 2], "day": [1, 2, 3] * 2, "count": counts})
    return days.assign(**more)


def test_other_ways_to_give_the_number_at_the_start(lab):
    expected = loglik(lab.run(sheet(1, 4, 3, 2, 5, 1), response=LONG | {"counts": "new"}))
    sparse = sheet(1, 4, 3, 2, 5, 1, n=[15, None, None] * 2, left=[None, None, 7] * 2)
    for key, column in (("at_start", "n"), ("survivors", "left")):
        response = {"time": "day", "count": "count", "unit": "cage", "counts": "new", key: column}
        assert loglik(lab.run(sparse, response=response)) == expected
    wide = "d0,d1,d2,d3\n15,14,10,7\n15,13,8,7\n"
    response = {"inspections": {f"d{day}": day for day in range(4)}, "counts": "alive"}
    assert loglik(lab.run(wide, response=response)) == expected


@pytest.mark.parametrize(
    ("data", "kind", "line", "says"),
    [
        (
            sheet(1, 4, 3, 2, 5, 6),
            "cumulative",
            4,
            "cage 1, day 3: the cumulative count falls from 4 to 3",
        ),
        (sheet(1, 4, 3, 2, 9, 6), "new", 7, "17 have had the event or been lost, of 15"),
        (sheet(14, 9, 3, 12, 13, 6), "alive", 6, "13 are alive, but only 12"),
        (sheet(16, 9, 3, 12, 11, 6), "alive", 2, "16 are alive, but only 15"),
        (sheet(1, -4, 3, 2, 5, 1), "new", 3, "whole number"),
        (sheet(1, 4, 3, 2.5, 5, 1), "new", 5, "whole number"),
        (sheet(1, 4, 3, 2, 5, 1, day=[0, 1, 2] * 2), "new", 2, "at time 0"),
        (sheet(1, 4, 3, 2, 5, 1, day=[1, 2, 2] * 2), "new", 4, "already a count, on line 3"),
        (sheet(1, 4, 3, 2, 5, 1, day=[1, None, 3] * 2), "new", 3, "needs its unit and its time"),
        (sheet(1, 4, 3, 2, 5, 1, cage=[1, "1?", 1, 2, 2, 2]), "new", 3, "factors: [cage]"),
        (sheet(1, 4, 3, 2, 5, 1, spray=list("aabbbb")), "new", 4, "add 'spray' to `unit`"),
    ],
)
def test_impossible_counts_are_refused_with_their_row(lab, data, kind, line, says):
    location = "spray" if "spray" in data else "1"
    message = lab.refusal(lab.spec(data, response=LONG | {"counts": kind}, location=location))
    assert f"data.csv, line {line}:" in message and says in message


def test_a_row_of_totals_is_not_a_unit(lab):
    text = "a,b,n\n1,2,9\n3,1,9\n2,2,9\n0,4,9\n6,9,36\n"
    response = {"inspections": {"a": 1, "b": 2}, "counts": "new", "at_start": "n"}
    assert "line 6: this row is the sum" in lab.refusal(lab.spec(text, response=response))


def test_a_fit_without_the_unit_tests_it_and_gives_the_mend(lab):
    counts, response = watch(3)[1], LONG | {"count": "new", "counts": "new", "lost": "lost"}
    plain, mixed, renamed = (
        lab.run(counts, response=response, location="spray", random=random)
        for random in ([], ["unit"], ["cage"])
    )
    assert "`random: [unit]`" in row(plain["warnings"], code="unit-variation").message
    test = row(plain["tests"], subject="unit")
    assert test.statistic == pytest.approx(2 * (loglik(mixed) - loglik(plain)))
    assert "unit-variation" not in codes(mixed) | codes(renamed)


def test_tied_times_fitted_as_exact_get_the_mend(lab):
    data = assay()
    assert "tied-times" not in codes(lab.run(data))
    data["time"] = np.ceil(data.time / 2) * 2
    assert "`checked_every: 2`" in row(lab.run(data)["warnings"], code="tied-times").message
    response = {"time": "time", "event": "status", "checked_every": 2}
    assert "tied-times" not in codes(lab.run(data, response=response))


def test_a_few_integers_fitted_as_a_number_get_the_mend(lab):
    assert (
        "factors: [cage]"
        in row(lab.run(assay(), location="cage")["warnings"], code="numeric-factor").message
    )
    assert not codes(lab.run(assay(), location="x + log(cage + 1)"))


cells = st.one_of(
    st.integers(0, 6).map(str), st.sampled_from(["", "NA", "-1", "2.5", "x", "1e30", "inf", "40"])
)
numbers = st.integers(0, 3).map(str)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(*[st.one_of(numbers, numbers, numbers, cells)] * 5), min_size=1, max_size=7),
    st.sampled_from(["new", "cumulative", "alive"]),
    st.sampled_from(
        [
            {"at_start": 20},
            {"at_start": "e"},
            {"survivors": "e"},
            {},
            {"at_start": 9, "censor_at": 2},
        ]
    ),
    st.sampled_from(
        [
            {"time": "a", "count": "b", "unit": "c"},
            {"time": "a", "count": "b", "unit": ["c"], "lost": "d"},
            {"inspections": {"a": 0, "b": 1, "c": 3}},
            {"inspections": {"a": 1, "b": 2}, "lost": {"c": 1}},
        ]
    ),
    st.sampled_from(["1", "d"]),
)
def test_any_count_sheet_gives_a_result_or_a_clear_error(lab, rows, kind, size, layout, location):
    text = "\n".join(["a,b,c,d,e", *map(",".join, rows)])
    with suppress(InputError, EstimationError):
        tables = lab.run(text, response=layout | size | {"counts": kind}, location=location)
        assert loglik(tables) <= 1e-9 and tables["summary"].n[0] >= tables["summary"].events[0] > 0


def test_blanks_that_may_mean_zero_are_asked_about(lab):
    response = {"inspections": {"a": 1, "b": 2, "c": 3}, "counts": "new", "at_start": 9}
    blanks, zeros = "a,b,c\n1,,\n,1,2\n1,3,\n", "a,b,c\n1,0,0\n0,1,2\n1,3,0\n"
    assert "`empty: zero`" in lab.refusal(lab.spec(blanks, response=response))
    as_zero, as_missed = (
        loglik(lab.run(blanks, response=response | {"empty": e})) for e in ("zero", "missed")
    )
    assert as_zero == loglik(lab.run(zeros, response=response)) != as_missed


def test_a_subtotal_is_not_a_unit(lab):
    text = "a,b,c,n\n4,3,5,20\n1,2,3,20\n3,1,4,20\n4,3,7,40\n2,2,1,20\n"
    response = {"inspections": {"a": 1, "b": 2, "c": 3}, "counts": "new", "at_start": "n"}
    assert "line 5: this row is the sum" in lab.refusal(lab.spec(text, response=response))


@pytest.mark.parametrize("kind", ["new", "cumulative"])
def test_survivors_may_be_counted_at_every_inspection(lab, kind):
    insects, counts = watch(3)
    response = LONG | {"count": kind, "counts": kind, "lost": "lost", "survivors": "alive"}
    del response["at_start"]
    expected = loglik(lab.run(insects, response=BOUNDS))
    assert loglik(lab.run(counts, response=response)) == pytest.approx(expected)
    counts.loc[counts.alive.last_valid_index(), "alive"] += 1
    with pytest.raises(InputError, match=r"for cage 7.*does not agree"):
        lab.run(counts, response=response)

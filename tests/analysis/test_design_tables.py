"""Tables of items, as people keep them."""

import numpy as np
import pandas as pd
import pytest
from exact_trial import rated, trial_table

import bayesgait as bg
from bayesgait.scores.study._read import read_study

TABLE = trial_table(12, clips=1).rename(columns={"who": "subject"}).drop(columns="score")
LABELS = rated(trial_table(12, clips=1), raters=2)
TERMS = ("arm[T.treated]", "visit[T.after]", "arm[T.treated]:visit[T.after]")
PERSON = np.arange(24) // 2


def read(table, formula="arm*visit", **options):
    return read_study([LABELS], table, formula=formula, **options)


def people(study):
    return len(study.layout.subjects(study.layout.described)[1])


def changed(column, rows, value, table=TABLE):
    return table.assign(**{column: table[column].mask(table.index.isin(rows), value)})


def test_headers_and_groups_in_any_case():
    assert read(TABLE.rename(columns=str.upper), subject="subject").layout.effects.names == TERMS
    with pytest.warns(bg.BayesgaitWarning, match="read as one"):
        study = read(changed("subject", [2], "P1", changed("arm", [0], "Sham ")))
    assert (study.layout.effects.names, people(study)) == (TERMS, 12)


def test_items_that_are_not_listed_are_named():
    assert "'clip000', 'clip001' are not in the table" in read(TABLE[2:]).cautions[0]


def test_a_subject_in_two_arms_of_a_parallel_trial_is_refused():
    with pytest.raises(bg.InputError, match=r"'p0' are in more than one 'arm'.*'clip000', 'clip001'"):
        read(changed("arm", [1], "treated"))


@pytest.mark.parametrize(
    ("column", "usual", "odd", "rows"),
    [
        ("arm", "sham", "shamm", [0, 1]),
        ("arm", "treated", "trt", [2, 3]),
        ("visit", "after", "post", range(1, 11, 2)),
        ("visit", "week 2", "week2", range(1, 11, 2)),
        ("visit", "week 2", "wk 2", range(1, 11, 2)),
        ("visit", "follow-up", "follow up", range(1, 11, 2)),
    ],
)
def test_a_group_spelt_in_two_ways_is_refused(column, usual, odd, rows):
    table = changed(column, rows, odd, TABLE.replace({"after": usual} if column == "visit" else {}))
    with pytest.raises(bg.InputError, match=f"'clip00{rows[0]}'.* have '{odd}' .* others have '{usual}'"):
        read(table)


@pytest.mark.parametrize("names", [("treated", "untreated"), ("dose 1", "dose 2"), ("A+", "A-"), ("-1", "1")])
def test_groups_with_like_names_stay_apart(names):
    assert len(read(TABLE.assign(arm=np.array(names)[PERSON % 2]), "C(arm)*visit").layout.effects.names) == 3


@pytest.mark.parametrize(
    "visits",
    [
        ("week 2", "week 12"),
        ("V9", "V10"),
        ("screening", "month 1"),
        ("6 months", "1 year"),
        ("pre-op", "post-op"),
        ("pre", "post"),
        ("2", "10"),
    ],
)
def test_the_first_visit_is_the_baseline_in_any_order_of_rows(visits):
    table = TABLE.assign(visit=np.tile(visits, 12)).sort_values("visit")
    assert read(table, "C(visit)").layout.variables["visit"].levels == visits


def test_subjects_numbered_afresh_in_each_arm():
    table = TABLE.assign(subject=PERSON // 2)
    with pytest.warns(bg.BayesgaitWarning, match="another age in each 'arm'"):
        assert people(read(table)) == 12
    crossover = read(table.drop(columns="age"))
    assert people(crossover) == 6
    assert "numbered afresh" in crossover.cautions[0]


def test_subjects_numbered_afresh_at_each_site():
    table = TABLE.assign(subject=PERSON % 4, site=PERSON // 4).drop(columns="age")
    with pytest.warns(bg.BayesgaitWarning, match="same visit in more than one 'site'"):
        assert people(read(table)) == 12
    assert people(read(TABLE.assign(site=np.arange(24) == 1))) == 12


def test_clips_are_not_silently_counted_as_people():
    with pytest.warns(bg.BayesgaitWarning, match="'Patient ID', so that column is taken"):
        assert people(read(TABLE.rename(columns={"subject": "Patient ID"}))) == 12
    unnamed = TABLE.rename(columns={"subject": "who"})
    assert "--subject who" in read(unnamed).cautions[0]
    assert not read(unnamed, subject="item").cautions


def test_arms_that_pool_visits_are_pointed_out():
    assert '--formula "arm*visit"' in read(TABLE, "C(`arm`)").cautions[0]


def test_an_empty_cell_is_refused():
    with pytest.raises(bg.InputError, match=r"cannot be (estimated|told apart)"):
        read(pd.concat([TABLE.query("arm == 'sham'"), TABLE.query("arm != 'sham' and visit == 'before'")]))

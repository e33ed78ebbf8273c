"""Surveys and experiments' logs. The samples are invented, in the shapes that the tools export."""

import csv
import json
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayesgait import BayesgaitWarning, InputError, read_labels
from bayesgait.tables._queries import read_queries

pytestmark = [
    pytest.mark.filterwarnings("error::bayesgait.BayesgaitWarning"),
    pytest.mark.usefixtures("pasted"),
]

PEOPLE = ["ann", "bo", "cy", "di"]
WALKS = ["walk1", "walk2", "walk3"]
GRADES = [[1, 3, 5], [2, 3, 4], [1, 2, 5], [2, 4, 5]]
ANSWERS = list(zip(PEOPLE, GRADES, strict=True))
RIGHT = [(walk, who, grade) for who, row in ANSWERS for walk, grade in zip(WALKS, row, strict=True)]
NUMBERED = [(walk, str(PEOPLE.index(who) + 1), grade) for walk, who, grade in RIGHT]
STEM = r"(\w+)\.mp4"


@pytest.fixture(params=["csv", "semicolons", "utf-16", "xlsx"])
def save(request, tmp_path):
    """Save rows as one kind of spreadsheet does."""

    def save(rows):
        path = tmp_path / "t"
        if request.param == "xlsx":
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append(row)
            book.save(path)
            return path
        encoding, separator = {"semicolons": ("utf-8-sig", ";"), "utf-16": ("utf-16", "\t")}.get(
            request.param, ("utf-8", ",")
        )
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows(rows)
        return path

    return save


def frame(rows):
    return pd.DataFrame(rows[1:], columns=rows[0])


def triples(labels):
    table = labels.to_frame()
    return list(zip(table["item"], table.annotator, table.iloc[:, 2 if "label" in table else 3], strict=True))


def qualtrics(names, wordings, rows, codes=None):
    own = ["StartDate", "Status", "Duration (in seconds)", "Finished", "ResponseId", "Q_RecaptchaScore"]
    codes = codes or [f"QID{at}" for at in range(len(names))]
    return [
        [*own, *names],
        [
            "Start Date",
            "Response Type",
            "Duration (in seconds)",
            "Finished",
            "Response ID",
            own[-1],
            *wordings,
        ],
        [json.dumps({"ImportId": code}) for code in (*map(str.lower, own), *codes)],
        *(["2026-03-05 10:00:00", "IP Address", 4, "True", who, 1, *row] for who, row in rows),
    ]


def test_qualtrics(save):
    names = [*WALKS, "Q9_First Click", "Q1_DO_1", "batch"]
    wordings = ["How graceful, from 1 to 5?"] * 3 + ["Timing", "Display Order", "batch"]
    rows = [(who, [*row, 1.5, 2, 3]) for who, row in [*ANSWERS, ("me", [5, 5, 5])]]
    rows = qualtrics(names, wordings, rows, ["QID1", "QID2", "QID3", "QID9_FIRST_CLICK", "QID1_DO", "batch"])
    rows[-1][1] = "Survey Preview"
    with pytest.warns(BayesgaitWarning, match="skipped 1 preview"):
        assert triples(read_labels(save(rows), kind="ratings")) == RIGHT
    # Its workbooks have no row of codes.
    assert triples(read_labels(save([row[:-1] for row in rows[:2] + rows[3:-1]]), scale="1..5")) == RIGHT


def test_qualtrics_items_can_be_cut_from_the_wording():
    wordings = [f"How graceful? - {walk}.mp4" for walk in WALKS] + ["How old are you?"]
    table = frame(qualtrics(["Q1_1", "Q1_2", "Q1_3", "Q2"], wordings, [(w, [*r, 2]) for w, r in ANSWERS]))
    assert triples(read_labels(table, kind="ratings", id_pattern=STEM)) == RIGHT
    with pytest.warns(BayesgaitWarning, match="not read as items.*'Q2'"):
        assert read_labels(table, kind="ratings").items == ("Q1_1", "Q1_2", "Q1_3")


def test_qualtrics_with_one_item_for_each_response():
    table = frame(qualtrics(["Q1", "video"], ["Grace", "video"], [(p, [g, w]) for w, p, g in RIGHT]))
    assert triples(read_labels(table, columns={"item": "video", "rating": "Q1"})) == RIGHT


def test_google_forms(save):
    stamp = "2026/03/05 3:08:40 PM GMT+1"
    rows = [["Timestamp", *WALKS], *([stamp, *row] for row in GRADES)]
    with pytest.warns(BayesgaitWarning, match="read as ratings"):
        assert triples(read_labels(save(rows))) == NUMBERED
    rows = [["Zeitstempel", "Email Address", "Score", *(f"Grace [{walk}]" for walk in WALKS)]]
    rows += [[stamp, who, "0 / 0", *row] for who, row in ANSWERS]
    assert triples(read_labels(save(rows), kind="ratings", id_pattern=r"\[(.+)\]")) == RIGHT


def test_the_rows_of_a_grid_need_share_no_answer():
    rows = [
        ["Timestamp", "Pace [ada]", "Pace [ben]", "Pace [cat]"],
        ["", "slow", "fair", "fast"],
        ["", "slow", "fair", "fair"],
    ]
    assert len(read_labels(frame(rows)).items) == 3


def test_a_form_for_each_item_is_not_a_survey():
    table = pd.DataFrame({"Timestamp": "", "Name": list("aabb"), "Cow": [71, 72] * 2, "Gait": 1, "Pace": 2})
    with pytest.raises(InputError, match="'Name' has several rows"):
        read_labels(table)
    with pytest.warns(BayesgaitWarning, match="'Name'.* says who answered"):
        read_labels(table, columns={"item": "Cow", "rating": "Gait"})


def test_redcap(save):
    rows = [["study_id", "redcap_survey_identifier", "gait_timestamp", *WALKS, "gait_complete"]]
    rows += [[who, "", "2026-03-05 10:00", *row, 2] for who, row in ANSWERS]
    with pytest.warns(BayesgaitWarning, match="each record is read as an annotator"):
        assert triples(read_labels(save(rows), kind="ratings")) == RIGHT
    rows = [["Record ID", *WALKS, "Complete?"], *([who, *row, "Complete"] for who, row in ANSWERS)]
    assert triples(read_labels(save(rows), kind="ratings", survey=True)) == RIGHT


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (
            [["Timestamp", "Which video?", "grace", "pace"], ["", "a", 1, 2], ["", "b", 2, 2]],
            "may name the item",
        ),
        ([["record_id", "rater1", "rater2", "gait_complete"], [1, 1, 2, 2], [2, 2, 2, 2]], "be annotators"),
    ],
)
def test_a_tools_export_that_is_no_survey_is_asked_about(rows, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(frame(rows))


def test_redcap_records_may_be_the_items():
    table = frame([["record_id", "ann", "bo", "gait_complete"], [1, 1, 3, 2], [2, 3, 3, 2]])
    assert read_labels(table, wide=True, kind="ratings", columns={"item": "record_id"}).annotators == (
        "ann",
        "bo",
    )


def test_every_wrong_turn_with_a_survey_leads_to_the_flag():
    names = [f"Video {at}: what now?" for at in (1, 2, 3)]
    words = [["refer", "wait", "home"], ["refer", "wait", "home"], ["refer", "refer", "home"]]
    table = frame([["Record ID", *names], *([at, *row] for at, row in enumerate(words, 1))])
    for options in ({}, {"wide": True}, {"wide": True, "columns": {"annotator": "Record ID"}}):
        with pytest.raises(InputError, match="--survey"):
            read_labels(table, **options)
    with pytest.warns(BayesgaitWarning, match="--survey"):
        read_labels(table, wide=True, columns={"item": "Record ID"})
    labels = read_labels(table, survey=True)
    assert (labels.kind, labels.items, labels.annotators) == ("classes", tuple(names), (1, 2, 3))
    assert triples(labels)[7:] == [(names[1], 3, "refer"), (names[2], 3, "home")]


@pytest.mark.parametrize(
    "other",
    [
        {"Alter": [34, 51, 29, 44]},
        {"Your gender": [1, 2, 2, 1]},
        {"Einwilligung": ["ja"] * 4},
        {"Please watch each clip": [1] * 4},
        {"Anything else?": ["", "too dark", "", "5"], "Role": ["nurse", "nurse", "doctor", "doctor"]},
    ],
)
@pytest.mark.parametrize("worded", [False, True])
def test_questions_about_the_respondent_are_not_items(other, worded):
    table = pd.DataFrame(GRADES, columns=WALKS, index=PEOPLE)
    scale = dict(enumerate(["awful", "poor", "fair", "good", "fine"], 1)) if worded else {}
    table = table.map(lambda grade: scale.get(grade, grade)).assign(**other).reset_index(names="Wer")
    with pytest.warns(BayesgaitWarning) as warned:
        labels = read_labels(table, survey=True, kind="classes" if worded else "ratings")
    assert all(any(name in str(warning.message) for warning in warned) for name in other)
    assert triples(labels) == [(walk, who, scale.get(grade, grade)) for walk, who, grade in RIGHT]


def test_a_pattern_splits_names_into_items_and_attributes():
    table = frame([["id", "grace_a", "grace_b", "limp_a", "limp_b", "age"], ["ann", 5, 2, "no", "yes", 40]])
    pattern = "(?P<attribute>.+)_(?P<item>.+)"
    labels = read_labels(table, survey=True, id_pattern=pattern, scale={"grace": "1..5", "limp": "no,yes"})
    assert labels.to_frame().to_numpy().tolist() == [
        ["a", "ann", "grace", 5],
        ["b", "ann", "grace", 2],
        ["a", "ann", "limp", 1],
        ["b", "ann", "limp", 2],
    ]
    with pytest.warns(BayesgaitWarning, match="repeats of one question"):
        read_labels(table, survey=True, id_pattern="_(.+)", kind="classes")


@pytest.mark.parametrize(
    ("names", "advice"),
    [(["w1_grace", "w1_pace", "w2_grace", "w2_pace"], "<attribute>"), ([*WALKS, "Klinik"], "are: 'Klinik'")],
)
def test_columns_that_put_different_questions_are_pointed_out(names, advice):
    with pytest.warns(BayesgaitWarning, match=advice):
        read_labels(frame([names, [1, 2, 3, 1], [2, 2, 5, 2]]), survey=True, kind="ratings")


def test_a_survey_of_comparisons():
    table = frame([["id", "a vs b", "c vs a"], ["ann", "a", "a"], ["bo", "b", "tie"]])
    with pytest.raises(InputError, match="<first>"):
        read_labels(table, survey=True, kind="comparisons")
    labels = read_labels(table, survey=True, id_pattern="(?P<first>.+) vs (?P<second>.+)")
    assert labels.to_frame()[["first", "annotator", "label"]].to_numpy().tolist() == [
        ["a", "ann", 1],
        ["c", "ann", -1],
        ["a", "bo", -1],
        ["c", "bo", 0],
    ]


def test_mturk_radio_buttons(save):
    rows = [["WorkerId", "Input.url", *(f"Answer.grace.{grade}" for grade in range(1, 6))]]
    rows += [[who, walk, *(grade == at for at in range(1, 6))] for walk, who, grade in RIGHT]
    assert triples(read_labels(save(rows), scale="1..5")) == RIGHT
    rows[2][2] = True
    with pytest.raises(InputError, match=r"row 3: .*several answers"):
        read_labels(save(rows), scale="1..5")


def test_mturk_buttons_with_names_of_their_own():
    flat = frame([["WorkerId", "Input.url", "Answer.limp.on", "Answer.fine.on"], ["A", "w", "false", "true"]])
    answers = json.dumps([{"limp": {"on": False}, "fine": {"on": True}}])
    packed = flat.iloc[:, :2].assign(**{"Answer.taskAnswers": answers})
    assert triples(read_labels(flat)) == triples(read_labels(packed)) == [("w", "A", "fine")]


def test_mturk_with_several_items_in_a_task(save):
    rows = [["WorkerId", *(f"Input.video{at}_url" for at in (1, 2, 3)), "Answer.comments"]]
    rows[0] += ["Answer.q3", "Answer.q1", "Answer.q2"]
    rows += [[who, *WALKS, "thanks", row[2], row[0], row[1]] for who, row in ANSWERS]
    assert triples(read_labels(save(rows), kind="ratings")) == RIGHT
    asked = read_queries(save(rows))
    assert len(asked.table) == len(asked) == len(RIGHT)


def test_two_items_in_a_task_may_be_a_pair():
    names = ["WorkerId", "Input.v1", "Input.v2", "Answer.q1", "Answer.q2", "Answer.pace1", "Answer.pace2"]
    table = frame([names, ["A", "a", "b", 1, 2, 3, 4]])
    with pytest.raises(InputError, match="--column first="):
        read_labels(table)
    labels = read_labels(table, kind="ratings", answers={"grace": "q", "pace": "pace"})
    assert labels.to_frame()[["item", "attribute", "rating"]].to_numpy().tolist() == [
        ["a", "grace", 1],
        ["a", "pace", 3],
        ["b", "grace", 2],
        ["b", "pace", 4],
    ]


def jspsych(show, plugin):
    for who, row in ANSWERS:
        screens = [{"trial_type": "survey-text", "response": {"age": "31", "job": "nurse"}}]
        for walk, grade in zip(WALKS, row, strict=True):
            screens += [
                {
                    "trial_type": "html-keyboard-response",
                    "stimulus": "+",
                    "response": None,
                    "task": "fixation",
                },
                {"trial_type": plugin, "stimulus": show(walk), "response": grade, "task": "rate"},
            ]
        screens += [{"trial_type": "html-button-response", "stimulus": "<p>Thanks</p>", "response": 0}]
        yield [screen | {"subject": who, "rt": 900} for screen in screens]


@pytest.mark.parametrize(
    ("show", "plugin"),
    [
        (lambda walk: [f"v/{walk}.mp4", f"v/{walk}.webm"], "video-button-response"),
        (lambda walk: f'<video><source src="v/{walk}.mp4"></video><p>Grace?</p>', "html-button-response"),
    ],
)
@pytest.mark.parametrize("form", ["json", "a list for each participant", "csv"])
def test_jspsych(tmp_path, show, plugin, form):
    sessions = list(jspsych(show, plugin))
    trials = [trial for session in sessions for trial in session]
    content = json.dumps(trials) if form == "json" else "\n".join(map(json.dumps, sessions))
    if form == "csv":
        texts = [{k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()} for row in trials]
        content = pd.DataFrame(texts).to_csv(index=False)
    (tmp_path / "t").write_text(content)
    with pytest.warns(BayesgaitWarning, match="skipped 20 outside the trials"):
        assert triples(read_labels(tmp_path / "t", kind="ratings", id_pattern=STEM)) == RIGHT
    assert (
        triples(read_labels(tmp_path / "t", scale="1..5", id_pattern=STEM, where={"task": "rate"})) == RIGHT
    )


def test_jspsych_with_two_kinds_of_answer_needs_its_trials_named():
    table = pd.DataFrame([trial for part in jspsych(str, "html-slider-response") for trial in part])
    with pytest.warns(BayesgaitWarning, match="skipped 20 outside the trials"):
        assert triples(read_labels(table, kind="ratings")) == RIGHT
    table.loc[len(table) - 1, "response"] = 1
    with pytest.raises(InputError, match="--where trial_type="):
        read_labels(table)
    assert triples(read_labels(table, kind="ratings", where={"trial_type": "html-slider-response"})) == RIGHT


def test_jspsych_pages_of_questions():
    trials = [
        {
            "trial_type": "survey-likert",
            "rt": 1,
            "subject": who,
            "item": walk,
            "response": json.dumps({"grace": g, "pace": 0}),
        }
        for walk, who, g in RIGHT
    ]
    with pytest.raises(InputError, match=r"'response\.grace', 'response\.pace'"):
        read_labels(pd.DataFrame(trials))
    assert triples(read_labels(pd.DataFrame(trials), kind="ratings", answers="response.grace")) == RIGHT


def test_a_log_with_plain_columns_is_an_ordinary_table():
    table = pd.DataFrame(RIGHT, columns=["item", "annotator", "rating"])
    table = table.assign(trial_type="video-button-response", rt=1, response=table.rating - 1)
    with pytest.warns(BayesgaitWarning, match="'response' is not used"):
        assert triples(read_labels(table)) == RIGHT


def psychopy():
    names = ["clip", "phase", "trials.thisN", "start.keys", "slider.response", "slider.rt", "participant", ""]
    for who, row in ANSWERS:
        yield names
        yield ["", "", "", "space", "", "", who, ""]
        yield ["demo.mp4", "practice", 0, "", 3.0, 1.25, who, ""]
        for at, (walk, grade) in enumerate(zip(WALKS, row, strict=True)):
            yield [f"v/{walk}.mp4", "main", at, "", float(grade), 0.75, who, ""]


def test_psychopy(save):
    rows = list(psychopy())
    with pytest.warns(BayesgaitWarning, match=r"skipped 3 repeating the header\.$"):
        labels = read_labels(save(rows), kind="ratings", id_pattern=STEM, where={"phase": "main"})
    assert triples(labels) == RIGHT
    with pytest.warns(BayesgaitWarning) as warned:
        read_labels(save(rows), kind="ratings")
    assert "--where phase=VALUE" in str(warned[0].message)
    rows[6] = rows[6][-2::-1]
    with pytest.raises(InputError, match=r"row 7: .*other columns"):
        read_labels(save(rows))


@pytest.mark.parametrize(
    ("control", "value", "kind", "answer"),
    [("number", 4.0, "ratings", 4), ("taxonomy", [["limp", "left"]], "classes", "limp > left")],
)
def test_label_studio_numbers_and_taxonomies(tmp_path, control, value, kind, answer):
    result = {"from_name": "q", "type": control, "value": {control: value}}
    full = [{"data": {"video": "w"}, "annotations": [{"completed_by": "ann", "result": [result]}]}]
    flat = [{"video": "w", "id": 1, "q": [{control: value}], "annotator": "ann", "annotation_id": 1}]
    (tmp_path / "full").write_text(json.dumps(full))
    (tmp_path / "min").write_text(json.dumps(flat))
    pd.DataFrame([flat[0] | {"q": json.dumps(flat[0]["q"])}]).to_csv(tmp_path / "csv", index=False)
    for name in ("full", "min", "csv"):
        labels = read_labels(tmp_path / name)
        assert (labels.kind, triples(labels)) == (kind, [("w", "ann", answer)])


def test_label_studio_data_called_label_is_not_taken_for_the_answers(tmp_path):
    tasks = [
        {"video": f"w{at}", "label": "gold", "id": at, "style": style, "annotator": 1, "annotation_id": at}
        for at, style in enumerate("ABA")
    ]
    (tmp_path / "min").write_text(json.dumps(tasks))
    assert read_labels(tmp_path / "min", columns={"item": "video"}).scale == ("A", "B")
    table = pd.DataFrame(tasks).sort_index(axis=1)
    with pytest.raises(InputError, match="candidates are 'label', 'style'"):
        read_labels(table, columns={"item": "video"})
    assert read_labels(table.drop(columns="style")).scale == ("gold",)


def test_qualtrics_in_its_older_forms(save):
    own, stamp = ["ResponseID", "StartDate", "Finished", "Status"], "2016-05-01 10:00:00"
    wordings = [*own, *(f"How graceful?-{walk}" for walk in WALKS)]
    rows = [[who, stamp, 1, 0, *row] for who, row in ANSWERS] + [["me", stamp, 1, 2, 5, 5, 5]]
    codes = [str({"ImportId": code}) for code in (*map(str.lower, own), "QID1-1", "QID1-2", "QID1-3")]
    for head in ([["V1", "V2", "V3", "V4", *WALKS], wordings], [[*own, *WALKS], wordings, codes]):
        with pytest.warns(BayesgaitWarning, match=r"skipped 1 preview\.$"):
            assert triples(read_labels(save(head + rows), kind="ratings")) == RIGHT


@pytest.mark.parametrize("coded", [True, False])
def test_qualtrics_in_another_language(coded):
    rows = qualtrics(WALKS, ["Wie anmutig?"] * 3, [*ANSWERS, ("me", [5, 5, 5])])
    rows[1][:5] = ["Anfangsdatum", "Antworttyp", "Dauer", "Beendet", "Antwort-ID"]
    for row in rows[3:]:
        row[1] = "Vorschau" if row[4] == "me" else "IP-Adresse"
    table = frame(rows).drop(index=[] if coded else [1])
    with pytest.raises(InputError, match="--where Status=VALUE"):
        read_labels(table, kind="ratings")
    assert triples(read_labels(table, kind="ratings", where={"Status": "IP-Adresse"})) == RIGHT
    table["DistributionChannel"] = np.where(table.ResponseId == "me", "preview", "anonymous")
    with pytest.warns(BayesgaitWarning, match="skipped 1 preview"):
        labels = read_labels(table, kind="ratings")
    assert (triples(labels), labels.columns) == (RIGHT, None)


def test_a_form_that_repeats_its_questions_has_items_by_place(save):
    rows = [["Timestamp", *["Grace (1=none)"] * 3], *(["", *row] for row in GRADES)]
    labels = read_labels(save(rows), kind="ratings")
    assert triples(labels) == [(f"Grace (1=none) ({walk[-1]})", *rest) for walk, *rest in NUMBERED]
    rows = [["Timestamp", "Grace?", "Pace?", "Grace?", "Pace?"], ["", 1, 2, 3, 4]]
    assert read_labels(save(rows)).to_frame()[["item", "attribute", "rating"]].to_numpy().tolist() == [
        ["1", "Grace?", 1],
        ["1", "Pace?", 2],
        ["2", "Grace?", 3],
        ["2", "Pace?", 4],
    ]


def test_items_may_be_named_like_questions_about_the_respondent():
    table = frame(
        [["id", "old_man", "old_woman", "child", "How old are you?"], ["a", 1, 2, 3, 2], ["b", 2, 2, 4, 3]]
    )
    with pytest.warns(BayesgaitWarning, match=r"not read as items.*: 'How old are you\?'\."):
        assert read_labels(table, survey=True, kind="ratings").items == ("child", "old_man", "old_woman")


@pytest.fixture
def _screens_are_skipped():
    warnings.filterwarnings("ignore", ".*outside the trials")


def screens(*after, own=lambda grade: 0):
    """A log in which each clip is followed by screens, each a plugin and its response to the grade."""
    for walk, who, grade in RIGHT:
        shared = {"subject": who, "rt": 900}
        yield shared | {
            "trial_type": "video-button-response",
            "stimulus": f"{walk}.mp4",
            "response": own(grade),
        }
        yield from (shared | {"trial_type": plugin, "response": of(grade)} for plugin, of in after)


@pytest.mark.usefixtures("_screens_are_skipped")
@pytest.mark.parametrize("own", [lambda grade: 0, lambda grade: None])
@pytest.mark.parametrize(
    "asked", [("survey-likert", lambda grade: json.dumps({"Q0": grade})), ("html-button-response", int)]
)
def test_jspsych_answers_on_the_screen_after_the_clip(own, asked):
    options = {"scale": "0..5", "id_pattern": STEM}
    table = pd.DataFrame(screens(("html-keyboard-response", lambda grade: " "), asked, own=own))
    assert triples(read_labels(table, **options)) == RIGHT
    assert triples(read_labels(table, where={"trial_type": asked[0]}, **options)) == RIGHT
    table = pd.DataFrame(screens(asked, (asked[0], lambda grade: asked[1](5 - grade)), own=own))
    with pytest.raises(InputError, match="--where screen=N"):
        read_labels(table, **options)
    assert triples(read_labels(table, where={"screen": 1}, **options)) == RIGHT


@pytest.mark.usefixtures("_screens_are_skipped")
@pytest.mark.parametrize(("column", "first"), [("button_pressed", 0), ("key_press", ord("0"))])
def test_jspsych_6_has_a_column_for_each_sort_of_response(column, first):
    table = pd.DataFrame(screens(own=lambda grade: first + grade)).rename(columns={"response": column})
    table = pd.concat([table, pd.DataFrame({"trial_type": ["survey-text"], "responses": '{"age": 31}'})])
    assert triples(read_labels(table, kind="ratings", id_pattern=STEM)) == RIGHT

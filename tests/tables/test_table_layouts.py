"""Other tools' layouts. The samples are invented, in the shapes that those tools document."""

import json

import pandas as pd
import pytest

from bayesgait import InputError, read_labels

pytestmark = [
    pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning"),
    pytest.mark.usefixtures("pasted"),
]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t").write_text(content if isinstance(content, str) else json.dumps(content))
        return read_labels(tmp_path / "t", **options)

    return read


def rows(labels):
    table = labels.to_frame().drop(columns="time", errors="ignore")
    if labels.attributes == ("score",):
        table = table.drop(columns="attribute", errors="ignore")
    return [" ".join(map(str, row)) for row in table.to_numpy()]


def test_crowd_kit(read):
    assert rows(read("task,performer,label\nt1,w1,cat\n")) == ["t1 w1 cat"]
    assert rows(read("workerId,taskId,answer\nw1,t1,cat\n")) == ["t1 w1 cat"]
    assert rows(read("worker,left,right,label\nw,a,b,b\nw,NA,c,NA\n")) == ["a b w -1", "NA c w 1"]
    with pytest.raises(InputError, match="row 3: the winner 'z' is not one of the row's two items"):
        read("worker,left,right,label\nw,a,b,b\nw,a,c,z\n")


def test_an_integer_may_be_a_winner_or_a_grade(read):
    table = "worker,left,right,label\nw,0,1,1\nw,1,2,1\n"
    with pytest.raises(InputError, match=r"--winner-ids.*--scale"):
        read(table)
    assert rows(read(table, winner_ids=True)) == ["0 1 w -1", "1 2 w 1"]
    assert rows(read(table, scale="-1..1")) == ["0 1 w 1", "1 2 w 1"]
    many = "left,right,label\n" + "".join(f"{at},{at + 1},{at + 1}\n" for at in range(20))
    assert set(read(many).to_frame().label) == {-1}


def test_evalica(read):
    labels = read("left,right,winner\na,b,Left\na,c,RIGHT\nb,c,tie\n")
    assert rows(labels) == ["a b annotator 1", "a c annotator -1", "b c annotator 0"]
    assert rows(read("left,right,winner\na,b,left\n", columns={"first": "right", "second": "left"})) == [
        "b a annotator -1"
    ]
    with pytest.raises(InputError, match="the winner or its side"):
        read("left,right,winner\nright,left,left\n")


def test_sides_named_after_their_columns(read):
    assert rows(read("model_a,model_b,judge,winner\nx,y,j,model_b\nx,y,j,A\n")) == ["x y j -1", "x y j 1"]


def test_winners_and_losers_are_spread_over_both_sides(read):
    labels = read("winner,loser\n0,1\n0,1\n1,2\n1,2\n")
    assert sorted(rows(labels)) == [
        "0 1 annotator 1",
        "1 0 annotator -1",
        "1 2 annotator 1",
        "2 1 annotator -1",
    ]


def test_toloka(read):
    labels = read(
        "INPUT:image\tOUTPUT:result\tGOLDEN:result\tASSIGNMENT:task_id\tASSIGNMENT:worker_id\tASSIGNMENT:status\n"
        "https://host.example/w1.gif?key=1\tlimp\t\t90\tu1\tAPPROVED\n\t\t\t\t\t\n\n"
        "https://host.example/w2.gif?key=2\tfine\tfine\t91\tu1\tSUBMITTED\n"
        "https://host.example/w2.gif?key=2\tlimp\t\t91\tu2\tREJECTED\n"
        "https://host.example/w2.gif?key=2\t\t\t91\tu3\tEXPIRED\n",
        id_pattern=r"([^/]+)\.gif",
    )
    assert rows(labels) == ["w1 u1 limp", "w2 u1 fine"]
    assert labels.skipped == {"rejected": 1, "expired": 1}


def test_a_pattern_must_match_every_id(read):
    with pytest.raises(InputError, match="row 3: --id-pattern finds no id in 'b'"):
        read("item,label\nw1,x\nb,x\n", id_pattern=r"\d")


MTURK = """HITId,WorkerId,AssignmentStatus,Input.video1,Input.video2,Answer.q1,Answer.q2,Approve,Reject
H,A1,Approved,a,b,better,worse
H,A2,Rejected,a,b,worse,worse
H,A3,Submitted,a,b,same,
H,A4,Submitted,a,b,same,same,,too quick
"""


def test_mturk_lists_its_candidates_and_takes_a_column_per_attribute(read):
    with pytest.raises(InputError, match=r"--column first=.*'Input\.video1', 'Input\.video2'\.$"):
        read(MTURK)
    pair = {"first": "Input.video1", "second": "video2"}
    with pytest.raises(InputError, match=r"--answers.*'Answer\.q1', 'Answer\.q2'\.$"):
        read(MTURK, columns=pair)
    labels = read(MTURK, columns=pair, answers={"grace": "q1", "pace": "q2"}, scale="worse,same,better")
    assert rows(labels) == ["a b A1 grace 1", "a b A1 pace -1", "a b A3 grace 0"]
    assert labels.skipped == {"rejected": 2, "blank": 1}


@pytest.mark.parametrize("answer", ["limp", {"label": "limp"}, {"limp": True, "fine": False}])
def test_mturk_answers_packed_as_json(answer):
    table = pd.DataFrame(
        {"WorkerId": ["A"], "Input.url": "w", "Answer.taskAnswers": json.dumps([{"q": answer}])}
    )
    assert rows(read_labels(table)) == ["w A limp"]


def annotation(who, control, value, **more):
    return {"completed_by": who, "result": [{"from_name": "q", "type": control, "value": value}], **more}


def test_label_studio_json(read):
    limp = {"choices": ["limp"]}
    tasks = [
        {
            "id": 1,
            "data": {"video": "w1"},
            "annotations": [
                annotation(3, "choices", limp),
                annotation({"id": 4, "email": "bo@lab.example"}, "choices", {"choices": ["NA"]}),
                annotation(5, "choices", limp, was_cancelled=True),
            ],
            "predictions": [annotation(6, "choices", limp)],
        },
        {"id": 2, "data": {"video": "w2"}, "annotations": []},
    ]
    labels = read(tasks)
    assert rows(labels) == ["w1 3 limp", "w1 bo@lab.example NA"]
    assert labels.skipped == {"cancelled": 1, "blank": 1}
    limp["choices"].append("sway")
    with pytest.raises(InputError, match=r"record 1: .*several answers"):
        read(tasks)


def test_label_studio_ratings_and_pairs(read):
    rated = read([{"data": {"video": "w"}, "completions": [annotation(1, "rating", {"rating": 4})]}])
    assert (rated.kind, rows(rated)) == ("ratings", ["w 1 4"])
    paired = [
        {"data": {"x": "a", "y": "b"}, "annotations": [annotation(1, "pairwise", {"selected": "right"})]}
    ]
    with pytest.raises(InputError, match="--column first="):
        read(paired)
    assert rows(read(paired, columns={"first": "y", "second": "x"})) == ["b a 1 -1"]


def test_label_studio_flat_exports(read):
    head = "annotation_id,annotator,gait,id,lead_time,video\n"
    assert rows(read(head + "1,5,limp,1,2.5,w1\n2,6,fine,1,3,w1\n,,,2,,w2\n")) == ["w1 5 limp", "w1 6 fine"]
    rated = read(head + '1,5,"[{""rating"":4}]",1,2.5,w1\n')
    assert (rated.kind, rows(rated)) == ("ratings", ["w1 5 4"])
    minimal = [{"id": 1, "annotation_id": 1, "annotator": 5, "video": "w1", "gait": [{"rating": 4}]}]
    assert rows(read(minimal)) == ["w1 5 4"]
    with pytest.raises(InputError, match="'gait', 'video'"):
        read(head + "1,5,limp,1,2.5,w1\n")


def test_peerannot(read):
    labels = read({"0": {"0": 1, "AI": 4}, "1": {}, "2": {"0": 4}})
    assert (rows(labels), labels.skipped) == (["0 0 1", "0 AI 4", "2 0 4"], {"blank": 1})


def test_wide_sheets(read):
    sheet = "item,ann,bo\nw1,1,NA\nw2,,3\n"
    with pytest.raises(InputError, match="--wide"):
        read(sheet)
    with pytest.raises(InputError, match="--kind"):
        read(sheet, wide=True)
    assert rows(read(sheet, wide=True, kind="ratings")) == ["w1 ann 1", "w2 bo 3"]
    with pytest.raises(InputError, match="--missing=NA"):
        read(sheet, wide=True, kind="classes")
    assert rows(read(sheet, wide=True, kind="classes", missing="NA")) == ["w1 ann 1", "w2 bo 3"]
    assert rows(read("first,second,ann,bo\na,b,-1,2\n", wide=True)) == ["a b ann -1", "a b bo 2"]
    assert rows(read("item,ann,notes\nw1,x,dark\n", wide=True, answers=["ann"])) == ["w1 ann x"]


def test_wide_sheets_without_ids(read):
    assert rows(read("ann,bo\nleft,right\nleft,\n", wide=True)) == ["1 ann left", "1 bo right", "2 ann left"]
    assert rows(read_labels(pd.DataFrame({"ann": ["x", "x"]}, index=[4, 9]), wide=True)) == [
        "4 ann x",
        "9 ann x",
    ]
    with pytest.raises(InputError, match="'walk' looks like ids"):
        read("walk,ann\nw1,x\nw2,x\n", wide=True)

"""Files as people save them give the same trials as a clean one, or a message that names the cause."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hickfit.data import Beads, Bricks, Choice, Circle, InputError, Tokens, describe, read_matrix, read_trials

CLEAN = """participant,emphasis,k,rt,choice,target,stream
007,speed,2,0.512,1,1,10 11
007,accuracy,3,0.845,3,2,010 001 011 001
é,speed,2,0.433,2,2,01 01
é,accuracy,3,1.025,1,1,100 110 100 101 000
"""


def table(**changes):
    return pd.DataFrame(
        [line.split(",") for line in CLEAN.splitlines()[1:]], columns=CLEAN.splitlines()[0].split(",")
    ).assign(**changes)


def typed():
    return table().astype({"k": int, "rt": float, "choice": int, "target": int})


def understood(source, task=None, **options):
    frame = read_trials(source, task or Bricks(), **options).to_frame().rename(columns=str.lower)
    return frame.loc[:, ~frame.columns.duplicated()][
        ["participant", "emphasis", "k", "rt", "choice", "target", "correct", "stream"]
    ]


def test_a_clean_table_comes_back_unchanged():
    found = understood(table())
    assert found.drop(columns="correct").astype(str).equals(table())
    assert found["correct"].tolist() == [1, 0, 1, 1]


HEADER, BODY = CLEAN.split("\n", 1)
TEXTS = {
    "tabs": CLEAN.replace(",", "\t").encode(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "bars": CLEAN.replace(",", "|").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "loud header": f"{HEADER.upper().replace(',', ' , ')}\n{BODY}".encode(),
    "title rows": f"Study 1, pilot\nexported today\n\n{CLEAN}".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,,\n").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "unit typed in": CLEAN.replace("0.512", "0.512 s").encode(),
    "header repeated": CLEAN.replace("\né,speed", f"\n{HEADER}\né,speed").encode(),
    "whole numbers as floats": CLEAN.replace(",1,1,", ",1.0,1.0,").encode(),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_variants(name, tmp_path):
    (path := tmp_path / "trials.csv").write_bytes(TEXTS[name])
    assert understood(path).equals(understood(table()))


def jspsych(path):
    records = typed().to_dict("records")
    for record in records:
        record["stream"] = [[int(digit) for digit in step] for step in record["stream"].split()]
    path.write_text(json.dumps([{"participant": "007", "trial_type": "instructions", "rt": 3.2}, *records]))


WRITERS = {
    "trials.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "trials.xlsx": lambda path: typed().to_excel(path, index=False, startrow=2),
    "trials.parquet": lambda path: typed().to_parquet(path),
    "trials.json": jspsych,
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert understood(tmp_path / name).equals(understood(table()))


def test_a_data_frame_with_any_index():
    for frame in (typed().set_axis([9, 9, 2, 0]), typed().set_index(["participant", "k"])):
        assert understood(frame).equals(understood(table()))


def test_a_glob_of_one_file_a_participant(tmp_path):
    for name, own in table().groupby("participant"):
        own.drop(columns="participant").to_csv(
            tmp_path / f"{name}.csv", index=False, sep=";" if name == "é" else ","
        )
    assert understood(tmp_path / "*.csv").equals(understood(table()))


def test_one_id_in_several_files_needs_a_word(tmp_path):
    for day in "ab":
        table().to_csv(tmp_path / f"{day}.csv", index=False)
    with pytest.raises(InputError, match=r"'007' is in a.csv, b.csv.*sessions = true"):
        read_trials(tmp_path / "*.csv", Bricks())
    assert len(read_trials(tmp_path / "*.csv", Bricks(), sessions=True).design.participants) == 2


def test_streams_as_a_second_table():
    trials = table(trial=[1, 2, 1, 2])
    steps = trials.assign(value=trials["stream"].str.split()).explode("value")[
        ["participant", "trial", "value"]
    ]
    steps["step"] = steps.groupby(level=0).cumcount()
    options = {"file": steps[::-1], "on": ["participant", "trial"]}
    assert understood(trials.drop(columns="stream"), steps=options).equals(understood(table()))
    with pytest.raises(InputError, match="out of sequence"):
        read_trials(trials, Bricks(), steps=options | {"file": steps[steps["step"] != 1]})


@pytest.mark.parametrize("words", [("1", "0"), ("TRUE", "FALSE"), ("yes", "No"), (True, False), (1.0, 0.0)])
def test_ways_to_say_correct(words):
    frame = pd.DataFrame({"rt": [1.0, 2.0], "correct": words})
    assert read_trials(frame, Bricks(k=2)).correct.tolist() == [True, False]


@given(
    st.lists(
        st.text("abé<=+'\" 07", min_size=1, max_size=6).map(str.strip).filter(bool), min_size=1, max_size=5
    )
)
def test_ids_come_back_unchanged(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("ids") / "trials.csv"
    pd.DataFrame({"participant": ids, "rt": 1.23, "correct": 1}).to_csv(path, index=False)
    assert read_trials(path, Choice(k=2)).to_frame()["participant"].tolist() == ids


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"rt": ["512", "845", "433", "1025"]}, {}, 'write rt_unit = "ms"'),
        ({}, {"rt_unit": "ms"}, 'write rt_unit = "s"'),
        ({"rt": ["1,512", "1,845", "1,433", "1,025"]}, {}, "decimals or thousands"),
        ({"rt": ["0.5", "fast", "0.4", "1"]}, {}, "row 2, column 'rt': 'fast' is not a number"),
        ({"choice": ["3", "3", "2", "1"]}, {}, "row 1, column 'choice': '3' is not among"),
        ({"k": ["2", "33", "2", "3"]}, {}, "from 2 to 32"),
        ({"rt": ["2.5", "0.8", "0.4", "1"]}, {}, "row 1, column 'stream'.*ends too early"),
        ({"rt": ["900", "0.8", "0.4", "1"]}, {}, "more than 2,000 steps"),
        ({"stream": ["1.2E+14", "010", "01", "100"]}, {}, "spreadsheet has rounded"),
        ({"stream": ["10 1", "010", "01", "100"]}, {}, "K digits"),
        ({"correct": ["1", "1", "1", "1"]}, {}, "row 2, column 'correct'.*contradicts"),
        ({"participant": ["a", "A", "b", "b"]}, {}, "only in letter case"),
        ({}, {"columns": {"rt": "rtt"}}, "Did you mean 'rt'"),
        ({}, {"rt_units": "s"}, "Did you mean 'rt_unit'"),
        ({}, {"keep": "k > 5"}, "no responses are left"),
    ],
)
def test_faults_are_named(changes, options, message):
    with pytest.raises(InputError, match=message):
        read_trials(table(**changes), Bricks(), **options)


def test_problems_come_all_at_once_with_file_and_row(tmp_path):
    path = tmp_path / "lab.csv"
    path.write_text("A title\n" + CLEAN.replace("0.845", "oops").replace(",2,2,01", ",5,2,01"))
    with pytest.raises(InputError) as caught:
        read_trials(path, Bricks())
    assert [each.partition(":")[0] for each in caught.value.problems] == [
        "lab.csv, row 4, column 'rt'",
        "lab.csv, row 5, column 'choice'",
    ]


def test_people_are_not_pooled_for_want_of_a_mapping():
    with pytest.raises(InputError, match='participant = "subject"'):
        read_trials(table().rename(columns={"participant": "subject"}), Bricks())


def test_a_row_is_never_lost_to_a_stray_quote_or_separator(tmp_path):
    for text, message in (
        (CLEAN.replace("speed", '"speed', 1), "quotation mark"),
        (CLEAN.replace("0.512", "0,512"), "row 2 has 8 cells"),
    ):
        (path := tmp_path / "trials.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            read_trials(path, Bricks())


def test_every_excluded_row_is_counted():
    frame = pd.DataFrame(
        {"rt": [500, None, -5, 100, 9000, 700, 800], "correct": [1, 0, 1, 1, 0, 0, 1], "block": [1] * 6 + [0]}
    )
    trials = read_trials(
        frame, Choice(k=2), rt_unit="ms", derive={"real": "block > 0"}, keep="real", rt_range=[200, 5000]
    )
    assert trials.rt.tolist() == [0.5, 0.7]
    assert list(trials.source.excluded.values()) == [1, 1, 1, 2]
    assert trials.design.rt_range == (0.2, 5)


def test_a_deadline_censors():
    frame = pd.DataFrame(
        {"rt": [0.5, None, 1.7], "choice": ["left", None, "right"], "target": "left", "limit": [1, 1, 1.5]}
    )
    trials = read_trials(frame, Choice(labels=["left", "right"]), deadline="limit")
    assert trials.responded.tolist() == [True, False, False]
    assert not trials.source.excluded


def test_a_timeout_is_told_from_a_row_that_is_no_trial():
    frame = pd.DataFrame(
        {"rt": [0.5, None, None], "correct": [1, None, None], "trial": [1, 2, None], "lab": "x"}
    )
    trials = read_trials(frame, Choice(k=2), deadline=1)
    assert trials.responded.tolist() == [True, False]
    assert list(trials.source.excluded.values()) == [1]


def test_streams_coded_relative_to_the_target():
    frame = pd.DataFrame({"rt": [3, 2], "correct": [1, 0], "stream": ["1101", "00"]})
    trials = read_trials(frame, Beads(k=2, target_rate=0.8, target_code="1"), rt_unit="steps")
    assert trials.design.streams.steps.tolist() == [2, 2, 1, 2, 1, 1]
    assert trials.consistent.tolist() == [2, 1]


def test_tokens_targets_follow_from_whole_streams():
    frame = pd.DataFrame({"rt": [0.71, 0.83], "choice": ["L", "L"], "stream": ["LLRLR", "RRLRL"]})
    task = Tokens(k=2, max_steps=5)
    assert read_trials(frame, task).correct.tolist() == [True, False]
    with pytest.raises(InputError, match="final majority"):
        read_trials(frame.assign(target="L"), task)


def test_times_on_the_step_grid_are_counts_of_steps():
    trials = read_trials(pd.DataFrame({"rt": np.arange(1, 31) * 0.2, "correct": 1}), Bricks(k=2))
    assert trials.design.self_paced
    assert trials.rt.tolist() == list(range(1, 31))


def test_angles_in_any_unit_give_the_same_errors():
    stimulus, error = np.random.default_rng(0).uniform([[0], [-1.5]], [[np.pi], [1.5]], (2, 60))
    frame = pd.DataFrame({"rt": 1.0, "stimulus": stimulus, "response": (stimulus + error) % np.pi})
    degrees = frame.assign(stimulus=np.degrees(frame["stimulus"]), response=np.degrees(frame["response"]))
    for source, unit in (
        (frame, "radians"),
        (degrees, "degrees"),
        (pd.DataFrame({"rt": 1.0, "error": error}), "radians"),
    ):
        assert read_trials(source, Circle(angle_unit=unit, half_circle=True)).error == pytest.approx(
            2 * error
        )
    faults = [
        (degrees, "radians", True, '"degrees"'),
        (frame, "degrees", True, '"radians"'),
        (frame, "radians", False, "half_circle"),
    ]
    for source, unit, half, message in [
        *faults,
        (pd.DataFrame({"rt": 1.0, "error": np.abs(error)}), "radians", True, "signed"),
    ]:
        with pytest.raises(InputError, match=message):
            read_trials(source, Circle(angle_unit=unit, half_circle=half))


def test_psychopy_exports(shared):
    columns = {"rt": "requiredResponse.rt", "correct": "feedbackResponse.corr"}
    trials = read_trials(shared / "data/psychopy/*.csv", Choice(k=2), columns=columns)
    raw = pd.concat(pd.read_csv(path) for path in sorted((shared / "data/psychopy").glob("*.csv")))
    assert trials.design.participants == ["10", "11"]
    assert trials.rt == pytest.approx(raw[columns["rt"]].dropna().to_numpy())
    assert len(trials) + sum(trials.source.excluded.values()) == len(raw)


@pytest.mark.parametrize(
    ("task", "columns"),
    [
        (Choice(labels=["a", "b"]), {}),
        (Choice(k=2), {}),
        (Choice(), {"alternatives": ["b a", "a b", "a b", "a b"]}),
    ],
)
def test_a_stimulus_need_not_be_on_offer(task, columns):
    table = pd.DataFrame(
        {"target": list("cabb"), "choice": list("aaba"), "rt": [0.5, 0.6, 0.7, 0.8], **columns}
    )
    trials = read_trials(table, task)
    assert trials.design.off_offer.tolist() == [True, False, False, False]
    assert trials.to_frame()["target"].tolist() == list("cabb")
    assert read_trials(trials.to_frame(), task).to_frame().equals(trials.to_frame())
    found = (
        describe(trials).query("participant == ''").set_index(["statistic", "series", "label"])["observed"]
    )
    assert found["accuracy", "", ""].item() == pytest.approx(2 / 3)
    assert found["confusions"].to_dict() == {
        ("a", "a"): 1, ("a", "b"): 0, ("b", "a"): 0.5, ("b", "b"): 0.5, ("c", "a"): 1, ("c", "b"): 0,
    }  # fmt: skip


@pytest.mark.parametrize(
    "text",
    [
        "nm,1,2,3\n1,1,0.5,0.25\n2,0.5,1,0.125\n3,0.25,0.125,1\n",
        ",1,2,3\r\n1,1,,\r\n2,0.5,1,\r\n3,0.25,0.125,1\r\n",
        "\ufeff;1;2;3\n1;1,0;0,5;0,25\n2;0,5;1,0;0,125\n3;0,25;0,125;1,0\n",
        "1\t2\t3\n1\t.5\t.25\n.5\t1\t.125\n.25\t.125\t1\n",
        'Ratings\n"","1","2","3"\n"3",NA,NA,1\n"1",1,0.5,0.25\n"2",NA,1,0.125\n',
    ],
)
def test_a_matrix_is_read_as_people_save_it(text, tmp_path):
    (tmp_path / "m.csv").write_text(text, encoding="utf-8", newline="")
    matrix = pd.DataFrame(read_matrix(tmp_path / "m.csv"))
    assert list(matrix) == list(matrix.index) == ["1", "2", "3"]
    assert matrix.to_numpy().tolist() == [[1, 0.5, 0.25], [0.5, 1, 0.125], [0.25, 0.125, 1]]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (",a,b,c\na,1,,0\nb,,1,0\nc,0,0,1\n", "no number for 'a' and 'b'"),
        (",a,b,c\na,,1,0\nb,1,,0\nc,0,0,\n", "top of the scale"),
        (",a,b,c\na,1,0,0\nb,0,1,0\nd,0,0,1\n", "c, d must each name both"),
        (",a,b,c\na,1,0,0\nb,0,1,x\nc,0,0,1\n", "row 3, column 'c': 'x' is not a number"),
    ],
)
def test_a_faulty_matrix_is_refused(text, complaint, tmp_path):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(InputError, match=complaint):
        read_matrix(tmp_path / "m.csv")


def test_choices_that_count_only_as_right_or_wrong_are_noted():
    frame = table().drop(columns="stream")
    assert "only as right or wrong" in " ".join(read_trials(frame, Choice()).source.notes)
    assert not read_trials(frame, Choice(labels=[1, 2, 3])).source.notes

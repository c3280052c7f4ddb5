import numpy as np
import pytest

from data_schemas import InputError, StudySettings, read_study

HEADER = "stimulus response feedback"
RUN = (HEADER, "a left 1", "b right 0")
RANDOM = [f"{s} {r} {f}" for s, r, f in np.random.default_rng(0).integers(2, size=(60, 3))]
TWO_CLOCKS = [f"{onset + shift} {onset % 3} 1" for shift in (0, 0.3) for onset in range(0, 100, 5)]

TABLES = {
    "no column": (["stimulus choice feedback", "a b 1"], "no column 'response'.*--column response=choice"),
    "tie": (["Response RESPONSE feedback", "a b 1"], "'Response', 'RESPONSE' could each be"),
    "correctness": ([HEADER, "a Correct 1", "b Incorrect 0"], "column 'response'.*correctness"),
    "accuracy": ([HEADER, *(f"a {n % 2} {n % 2}" for n in range(40))], "correctness"),
    "feedback": ([*RUN, "", "a left 2"], r"row 5, column 'feedback': unknown feedback value '2'.*\[values.feedback\]"),
    "three codes": ([*RUN, "a left -1"], "row 4.*is '-1' here, but '0' in row 3"),
    "number": (["onset response feedback", "1 a 1", "soon b 1"], "row 3, column 'onset': 'soon' is not a number"),
    "same onset": (["onset response feedback", "1 a 1", "2 b 1", "1.0 a 1"], "row 4.*duplicate trial: row 2"),
    "same trial": (["trial response feedback", "1 a 1", "2 b 1", "2 b 1"], "row 4.*duplicate trial"),
    "pasted twice": (["trial response feedback", *["1 a 1", "2 b 1"] * 2], "duplicate trial"),
    "two clocks": (["onset response feedback", *TWO_CLOCKS], "row 22.*clock starts again"),
    "unplaced": (["onset response feedback", "2 a 1", "_ b 1", "1 a 1"], "row 3.*no onset"),
    "no stimulus": ([*RUN, "_ left 1"], "row 4, column 'stimulus'"),
    "no participant": (["participant_id response feedback", "1 a 1", "_ b 1"], "row 3, column 'participant_id'"),
    "no session": (["session response feedback", "1 a 1", "_ b 1"], "row 3, column 'session'"),
    "people merged": (["Subject response feedback", *["1 a 1", "2 b 1"] * 2], "participant_id=Subject"),
    "day first": (["session response feedback", "25/01/20 a 1", "03/02/20 b 1"], "may be dates.*session_order"),
    "names collide": (["participant_id response feedback", "a-1 a 1", "a_1 b 1"], "'a-1' and 'a_1'"),
    "run twice": (["run response feedback", "1 a 1", "01 b 1"], "duplicate run"),
    "run copied": (["run " + HEADER, *(f"{run} {row}" for run in "12" for row in RANDOM)], "Duplicate run"),
    "new stimuli": (["run " + HEADER, "1 a left 1", "2 b right 0"], "share no stimulus.*instance"),
    "interleaved": (["instance response feedback", "1 a 1", "2 b 1", "1 a 0"], "interleaved"),
    "tasks": (["task response feedback", "x a 1", "y b 1"], "several tasks: 'x', 'y'.*--task"),
    "counter": ([HEADER, *(f"{n} {n % 2} 1" for n in range(96))], "column 'stimulus': 96 different.*counter"),
    "many stimuli": ([HEADER, *(f"{n % 300} {n % 2} 1" for n in range(600))], "limit of 256"),
    "many actions": ([HEADER, *(f"a {n} 1" for n in range(99))], "limit of 64"),
    "other keys": (["response feedback correct_response", "f 1 left", "j 0 left"], "holds 'left'.*'f', 'j'"),
    "one action": ([HEADER, "a left 1"], "actions = "),
    "miss code": ([HEADER, *RANDOM, "1 timeout 0"], "'timeout'.*missed trial"),
    "not offered": (["options response feedback", "A,B A 1"], "row 2.*option_separator"),
    "extra cell": ([*RUN, "a left 1 1"], "row 4: 4 cells"),
    "cut short": ([*RUN, "a lef"], "row 4: 2 cells"),
    "open quote": ([HEADER, "a left 1", 'a left "1', "a left 1", "b right 0"], "row 3.*quot"),
    "header only": ([HEADER], "empty"),
    "empty": ([""], "empty"),
}


@pytest.mark.parametrize(("rows", "message"), TABLES.values(), ids=TABLES)
def test_faulty_table(write, rows, message):
    with pytest.raises(InputError, match=message):
        read_study(write("t.tsv", *rows))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"actions": ["left", "up"]}, "row 3.*'right' is not among the declared actions"),
        ({"stimuli": ["a"]}, "row 3.*'b' is not among the declared stimuli"),
        ({"exclude": ["9"]}, "exclude names '9'"),
        ({"keep": {"stimulus": "z"}}, "no trial is left.*keep.stimulus"),
        ({"columns": {"feedback": "feedbak"}}, "Did you mean 'feedback'"),
        ({"extract": {"response": "(l)eft"}}, "row 3.*extract.response"),
        ({"learn_from": "reward"}, "no column 'reward'"),
    ],
)
def test_settings_that_the_data_deny(write, settings, message):
    with pytest.raises(InputError, match=message):
        read_study(write("t.tsv", *RUN), StudySettings(**settings))


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("sub-1/func/sub-1_task-y_events.tsv", RUN, "several tasks"),
        ("sub-1/func/sub-1_task-x_run-01_events.tsv", RUN, "Duplicate run"),
        ("sub-1/beh/sub-1_task-x_run-1_beh.tsv", RUN, "Duplicate run"),
        ("sub-1/ses-01/func/sub-1_ses-01_task-x_events.tsv", RUN, "duplicate session"),
        ("sub-2/func/sub-1_task-x_events.tsv", RUN, "against its own name"),
        ("sub-2/func/sub-2_task-x_events.tsv", ["response feedback", "left 1"], "sub-2.*'stimulus' is absent"),
        ("sub-2/func/sub-2_task-x_events.tsv", ["/annex/objects/MD5E-s1--ab.tsv"], "git-annex"),
        ("participants.tsv", ["participant_id age", "sub-1 20", "sub-1 21"], "two different rows"),
    ],
)
def test_faulty_dataset(write, tmp_path, name, rows, message):
    write("sub-1/func/sub-1_task-x_run-1_events.tsv", *RUN)
    write(name, *rows)
    with pytest.raises(InputError, match=message):
        read_study(tmp_path)


def test_annex_link_without_content_spares_others_on_request(write, tmp_path):
    write("sub-1/func/sub-1_task-x_events.tsv", *RUN)
    (tmp_path / "sub-2/func").mkdir(parents=True)
    (tmp_path / "sub-2/func/sub-2_task-x_events.tsv").symlink_to("../../.git/annex/objects/ab/cd/MD5E-s1--ab.tsv")
    with pytest.raises(InputError, match=r"git-annex link.*datalad get"):
        read_study(tmp_path)
    study = read_study(tmp_path, keep_going=True)
    assert (study.participant_ids, list(study.faults)) == (("sub-1",), ["sub-2"])
    assert read_study(tmp_path, StudySettings(participants=["1"])).participant_ids == ("sub-1",)


def test_no_data(tmp_path):
    with pytest.raises(InputError, match="no sub-"):
        read_study(tmp_path)
    with pytest.raises(InputError, match=r"absent\.tsv cannot be read"):
        read_study(tmp_path / "absent.tsv")
    for name in ("t.xlsx", "t.mat"):
        (tmp_path / name).write_bytes(bytes(range(256)))
        with pytest.raises(InputError, match="is not a"):
            read_study(tmp_path / name)

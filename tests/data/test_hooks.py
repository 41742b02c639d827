import pytest

from quantmill.config.hook import Hook
from quantmill.data.hooks import load_hook
from quantmill.errors import BadInput
from tests.data.sets import all_feeds, interface, labels, stacked, whole_set

MODEL = interface(x=["batch", 1])
CODE = """\
def rows(count=3):
    for index in range(count):
        yield {"x": [index], "y": index % 2}

def twice(model, row):
    first = model(x=[row["x"]])["out"]
    return model.run(None, {"x": first})[0].item()

def misfeeds(model, row):
    return model(x=[[1, 2]])

def breaks():
    yield {"x": [1]}
    yield {}["x"]

def loses_connection():
    raise ConnectionResetError
"""


@pytest.fixture
def call(tmp_path):
    (tmp_path / "hooks.py").write_text(CODE)
    return lambda function, **args: {"call": f"{tmp_path}/hooks.py:{function}", "args": args}


def add_ten(feeds):
    return {"out": feeds["x"] + 10}


def test_a_hook_supplies_rows(call):
    samples = whole_set(call("rows", count=4), MODEL, label="y")
    assert stacked(samples, "x").tolist() == [[0], [1], [2], [3]]
    assert labels(samples) == [0, 1, 0, 1]


def test_a_hook_drives_the_model_and_calibration_sees_every_call(call):
    samples = whole_set(call("rows"), MODEL, predict=call("twice"))
    assert [batch.predict(add_ten) for batch in samples.batches(2)] == [[20, 21], [22]]
    assert [feed["x"].item() for feed in all_feeds(samples, add_ten)] == [0, 10, 1, 11, 2, 12]


def test_what_a_hook_feeds_is_checked(call):
    with pytest.raises(BadInput, match=r"row 1, in data\.predict: input x has the shape"):
        all_feeds(whole_set(call("rows"), MODEL, predict=call("misfeeds")), add_ten)


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        ("breaks", {}, r"hooks\.py, line 14 failed with KeyError"),
        ("row", {}, "no function row. Did you mean rows"),
        ("rows", {"cuont": 1}, "unexpected keyword argument 'cuont'"),
    ],
)
def test_a_hooks_mistake_is_bad_input(call, function, args, message):
    with pytest.raises(BadInput, match=message):
        whole_set(call(function, **args), MODEL)


def test_a_fault_that_may_pass_is_left_to_be_retried(call):
    with pytest.raises(ConnectionResetError):
        whole_set(call("loses_connection"), MODEL)


def test_changed_code_runs_in_the_same_process(tmp_path):
    (tmp_path / "main.py").write_text("from beside import VALUE\ndef get(): return VALUE")
    for value in (1, 2):
        (tmp_path / "beside.py").write_text(f"VALUE = {value}")
        assert load_hook(Hook(call=f"{tmp_path}/main.py:get"))() == value

import json

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

from quantmill.errors import BadInput
from quantmill.numerics.types import NumberType
from quantmill.overrides import Override, Overrides, TypeRecord
from tests.graphs import CASES

UINT8, INT8, UINT16 = NumberType.UINT8, NumberType.INT8, NumberType.UINT16
DEFAULTS = TypeRecord(UINT8, symmetric=False, reduce_range=True)


@pytest.fixture
def overrides():
    convert = {"quant_type": QuantType.QUInt16, "symmetric": True, "recv_nodes": {"b", "a"}}
    return Overrides(
        {
            "fixed": [{"scale": np.array(0.1, np.float32), "zero_point": np.uint8(3)}],
            "channels": [{"axis": 0, "quant_type": QuantType.QInt8, "symmetric": True}, {}],
            "converted": [{"convert": convert}],
            "empty": [],
        }
    )


def test_predicates_look_at_the_first_entry(overrides):
    names = [*overrides, "unlisted"]
    assert list(filter(overrides.has_per_tensor, names)) == ["fixed", "converted"]
    assert list(filter(overrides.has_per_channel, names)) == ["channels"]
    assert list(filter(overrides.has_fixed_params, names)) == ["fixed"]


def test_getters_give_the_default_and_refuse_the_other_granularity(overrides):
    default = Override(rmax=1)
    assert overrides.per_tensor("fixed", default).zero_point == 3
    assert overrides.per_tensor("unlisted", default) is overrides.per_tensor("empty", default)
    assert overrides.per_channel("channels") == [Override(INT8, symmetric=True, axis=0), Override()]
    assert overrides.per_channel("unlisted", [default]) == [default]
    with pytest.raises(ValueError, match="per-channel"):
        overrides.per_tensor("channels")
    with pytest.raises(ValueError, match="no axis"):
        overrides.per_channel("fixed")


def test_types_in_use_are_never_stale(overrides):
    assert overrides.types_in_use() == {INT8, UINT16}
    overrides.update("new", {"quant_type": "int4"})
    del overrides["converted"]
    assert overrides.types_in_use() == {INT8, NumberType.INT4}


def test_update_merges_into_the_chosen_channels(overrides):
    assert overrides.update("channels", {"rmin": -1, "rmax": 1})
    assert overrides.update("channels", {"rmax": 2}, channels=[1])
    assert [(e.rmin, e.rmax) for e in overrides["channels"]] == [(-1, 1), (-1, 2)]
    assert overrides["channels"][0].axis == 0


def test_an_update_that_is_not_applied_changes_nothing(overrides):
    before = overrides.to_json()
    assert not overrides.update("channels", {"rmax": 2, "symmetric": False}, overwrite=False)
    assert not overrides.update("unlisted", {})
    for name, channel in [("channels", 2), ("channels", -1), ("unlisted", 1)]:
        with pytest.raises(IndexError, match=f"{name} has no channel {channel}"):
            overrides.update(name, {"rmax": 2}, channels=[0, channel])
    with pytest.raises(BadInput, match="unknown key"):
        overrides.update("fixed", {"scael": 1})
    assert overrides.to_json() == before
    assert overrides.update("channels", {"symmetric": True}, channels=[1], overwrite=False)


def test_a_producer_knows_nothing_of_convert(overrides):
    assert overrides.type_produced("converted", DEFAULTS) == TypeRecord(UINT8, False)
    assert overrides.type_produced("channels", DEFAULTS) == TypeRecord(INT8, True)


def test_a_consumer_takes_type_and_symmetry_from_the_form_it_reads(overrides):
    assert overrides.type_consumed("converted", "a", DEFAULTS) == TypeRecord(UINT16, True)
    assert overrides.type_consumed("converted", "c", DEFAULTS) == TypeRecord(UINT8, False)
    assert overrides.type_consumed("channels", "a", DEFAULTS) == TypeRecord(INT8, True, True, 0)
    assert overrides.type_consumed("unlisted", "a", DEFAULTS) == DEFAULTS
    overrides["converted"] = [Override(convert=Override(INT8))]
    assert overrides.type_consumed("converted", "c", DEFAULTS) == TypeRecord(INT8, False)


def test_type_records_match_where_a_flag_is_unset():
    record = TypeRecord.read(Override(symmetric=True), TypeRecord(INT8))
    assert record.to_dict() == {"quant_type": INT8, "symmetric": True}
    assert record.matches(TypeRecord(INT8, reduce_range=True))
    for other in (TypeRecord(UINT8), TypeRecord(INT8, False), TypeRecord(INT8, axis=0)):
        assert not record.matches(other)


def test_json_and_files_round_trip(overrides, tmp_path):
    overrides["version"] = [{"rmax": 1}]  # a tensor may have this name
    assert Overrides.parse(json.loads(overrides.to_json(indent=2))) == overrides
    overrides.save(tmp_path / "overrides.json")
    loaded = Overrides.load(tmp_path / "overrides.json")
    assert (loaded, len(loaded), bool(Overrides())) == (overrides, 5, False)
    assert np.float32(loaded["fixed"][0].scale) == np.float32(0.1)


@pytest.mark.parametrize("member", QuantType)
def test_every_quant_type_of_onnxruntime_is_understood(member):
    assert (
        Overrides({"x": [{"quant_type": member}]})["x"][0].quant_type.onnx_type
        == member.tensor_type
    )


def test_overrides_can_be_validated_against_a_file(tmp_path):
    path, _ = CASES["plain_mlp"]().save(tmp_path)
    overrides = Overrides({"x": [{"scale": 1, "zero_point": -1}]})
    overrides.validate(path, activation_type="int8")
    with pytest.raises(BadInput, match="outside uint8"):
        overrides.validate(path)

import numpy as np
import pandas as pd
import pytest

from bayesgait import BayesgaitWarning, InputError, read_features
from bayesgait.core._runtime import Runtime
from bayesgait.inputs._base import Learned
from bayesgait.inputs._input_map import InputMap

TABLE = pd.DataFrame(
    {"item": ["a", "b", "c"], "age": [3, 4.5, 6], "breed": ["red", "dun", "red"], "pen": [1, 2, 2]}
)


def test_an_array_takes_its_ids_in_either_order():
    values, ids = np.arange(6.0).reshape(3, 2), [7, 8, 9]
    for found in (
        read_features((values, ids)),
        read_features((ids, values)),
        read_features(values, items=ids),
    ):
        assert found.items == (7, 8, 9)
        np.testing.assert_array_equal(found.values, values)
    for source in (values, (values, ids[:2])):
        with pytest.raises(InputError, match="an id for each row"):
            read_features(source)


def test_text_is_coded_only_on_request():
    with pytest.raises(InputError, match="breed"):
        read_features(TABLE)
    found = read_features(TABLE, one_hot=True)
    assert found.columns == ("age", "pen", "breed=dun", "breed=red")
    assert found.values[:, 2:].tolist() == [[0, 1], [1, 0], [0, 1]]
    assert read_features(TABLE, one_hot=["breed", "pen"]).columns[-2:] == ("pen=1", "pen=2")
    assert read_features(TABLE.rename(columns={"breed": 1}), one_hot=[1]).columns[-1] == "1=red"


def test_new_items_may_lack_a_value_or_bring_another():
    training = read_features(TABLE, one_hot=True)
    learned = Learned(*training.learn(), None, None)
    alone = read_features(TABLE[:1], one_hot=True).blocks(learned, None)["raw"]
    assert alone.tolist() == training.blocks(learned, None)["raw"][:1].tolist()
    with pytest.warns(BayesgaitWarning, match="No training item had 'breed=roan'"):
        new = read_features(TABLE[:1].assign(breed="roan"), one_hot=True).blocks(learned, None)["raw"]
    assert new[0, 2:].tolist() == pytest.approx([-1 / 3, -2 / 3])


def test_a_blank_is_the_mean_and_is_marked(tmp_path):
    (tmp_path / "f.csv").write_text("item,a,b,c\nx,1,10,\ny,2,NA,\nz,3,30,\n")
    features = read_features(tmp_path / "f.csv")
    with pytest.warns(BayesgaitWarning, match="'c' are blank for every item"):
        mapping, _ = InputMap.learn(features, encoder=None, settings=None, runtime=Runtime())
    assert features.blocks(mapping, None)["standard"][:, 1:].tolist() == [[-1, 0], [0, 1], [1, 0]]
    new = read_features(pd.DataFrame({"item": ["v", "w"], "a": [2, None], "b": [None, 20]}))
    assert mapping.apply(new, Runtime())[1].tolist() == [False, True]
    with pytest.raises(InputError, match="no finite number in the column 'a'"):
        read_features(pd.DataFrame({"item": ["v", "w"], "a": [2, "two"]}))

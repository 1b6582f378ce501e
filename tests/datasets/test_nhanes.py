from borrowfit.datasets import load_nhanes


def test_each_call_returns_the_whole_complete_table():
    load_nhanes().pop("age")
    people = load_nhanes()
    assert people.shape == (4328, 13)
    assert people.notna().all(axis=None)
    assert people.age.between(20, 80).all()

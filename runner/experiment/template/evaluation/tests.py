from solution import encode


def test_empty_text():
    assert encode("") == []


def test_a_character_can_come_back():
    assert encode("xxyxxx") == [("x", 2), ("y", 1), ("x", 3)]


def test_long_run():
    assert encode("7" * 1000) == [("7", 1000)]

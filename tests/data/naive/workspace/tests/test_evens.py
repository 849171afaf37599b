import solution


def test_evens():
    assert solution.evens([1, 2]) == [2]

from solution import two_sum


def test_pair_in_the_middle():
    assert two_sum([8, 3, 14, 21, 5], 35) == [2, 3]


def test_a_position_is_not_used_twice():
    assert two_sum([6, 4, 8], 12) == [1, 2]


def test_equal_values():
    assert two_sum([5, 1, 5], 10) == [0, 2]


def test_negative_numbers_and_zero():
    assert two_sum([-7, 12, 0, 7, 30], 0) == [0, 3]


def test_long_list():
    assert two_sum(list(range(0, 600, 2)) + [1], 599) == [299, 300]

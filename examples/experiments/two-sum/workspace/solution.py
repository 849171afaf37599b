def two_sum(numbers: list[int], target: int) -> list[int]:
    raise NotImplementedError

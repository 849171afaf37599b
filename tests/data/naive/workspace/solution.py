def evens(numbers):
    raise NotImplementedError

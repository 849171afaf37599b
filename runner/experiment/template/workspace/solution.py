def encode(text: str) -> list[tuple[str, int]]:
    raise NotImplementedError

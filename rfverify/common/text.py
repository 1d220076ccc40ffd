"""Wording that messages share."""


def counted(count: int, noun: str) -> str:
    """Such as "1 tree" or "1,200 classes". Word the sentence so that no verb has to agree with it."""
    plural = "leaves" if noun == "leaf" else noun + ("es" if noun.endswith(("ch", "ss")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data

import re


def format_cents(cents):
    return f"{cents // 100}.{cents % 100:02}"


def parse_cents(text):
    found = re.fullmatch(r"(\d+)(?:\.(\d\d?))?", text)
    if not found:
        raise ValueError(f"not an amount: {text}")
    return int(found[1]) * 100 + int((found[2] or "").ljust(2, "0"))

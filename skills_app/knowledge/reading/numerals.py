"""The numbers of list items, as digits, letters or Roman numerals."""

_ROMAN = {
    1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl",
    10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i",
}  # fmt: skip
MAX_SPELLED = 3999


def numeral(number: int, first: str) -> str:
    """The number in the style whose first item is `first`: 1, 01, 1st, a, A, i or I."""
    if first == "01":
        return f"{number:02}"
    if first == "1st":
        last = 0 if number % 100 in (11, 12, 13) else number % 10
        return f"{number}{ {1: 'st', 2: 'nd', 3: 'rd'}.get(last, 'th') }"
    if first not in ("a", "A", "i", "I") or not 0 < number <= MAX_SPELLED:
        return str(number)
    text = _roman(number) if first in "iI" else _letters(number)
    return text.upper() if first.isupper() else text


def _letters(number: int) -> str:
    """After z come aa, bb and cc, as in Word."""
    rounds, letter = divmod(number - 1, 26)
    return chr(ord("a") + letter) * (rounds + 1)


def _roman(number: int) -> str:
    text = ""
    for value, letters in _ROMAN.items():
        count, number = divmod(number, value)
        text += letters * count
    return text

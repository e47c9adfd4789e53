"""Plain text, made safe for each format. Everything that a report says is plain text until it passes through here."""

import re
import unicodedata

_LATEX = {
    **{letter: f"\\{letter}" for letter in "_%&#${}"},
    # Braces keep these from being read as an argument of \\, or as half of a ligature.
    **{letter: f"{{{letter}}}" for letter in "[]*`"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", '"': r"\texttt{\char34}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "×": r"$\times$", "−": "$-$", "·": r"$\cdot$"},
    **{"≥": r"$\geq$", "≤": r"$\leq$", "≈": r"$\approx$", "≠": r"$\neq$", "∞": r"$\infty$", "→": r"$\rightarrow$"},
    **{"†": r"$\dagger$", "°": r"$^\circ$", "µ": r"$\mu$", "–": "{--}", "—": "{---}", "…": r"\ldots{}"},
    **{"‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}"},
    **{"Ł": r"\L{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "λ": r"$\lambda$", "Λ": r"$\Lambda$"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_PLAIN, _RAISED = "-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"


def superscript(number: int) -> str:
    return str(number).translate(str.maketrans(_PLAIN, _RAISED))


def code_point(letter: str) -> str:
    """Stands in for a character that cannot be shown."""
    return f"[U+{ord(letter):04X}]"


def one_line(text: object) -> str:
    """Removes line breaks, and makes control characters, such as a terminal's escapes, visible."""
    line = " ".join(str(text).split())
    return line if line.isprintable() else "".join(one if one.isprintable() else code_point(one) for one in line)


def latex(text: object) -> str:
    """Escapes text as ASCII that pdflatex can set without any package."""
    pieces = re.findall(f"[{_RAISED}]+|.", unicodedata.normalize("NFC", one_line(text)))
    return re.sub(r"([-',])(?=\1)(?!-*\}|'\})", r"\1{}", "".join(map(_latex_piece, pieces)))


def _latex_piece(piece: str) -> str:
    if piece[0] in _RAISED:
        return f"$^{{{piece.translate(str.maketrans(_RAISED, _PLAIN))}}}$"
    if piece in _LATEX or piece.isascii():
        return _LATEX.get(piece, piece)
    base, *marks = list(unicodedata.normalize("NFD", piece))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"{{{code_point(piece)}}}"


def markdown(text: object) -> str:
    # A bracket is only escaped where it could make a link, so that intervals stay readable in the file.
    escaped = re.sub(r"[\\`*_<|~$&#]|\](?=[(\[:])|^[-+>]", r"\\\g<0>", one_line(text))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)


def spreadsheet(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text

"""Check that each line which a page quotes from softnic can still be made of the source's strings.

usage: quoted_lines.py PAGE FOLDER...

A quoted line starts with "softnic: ", and continues on the indented lines after it. It passes if
its words are a series of values and of whole phrases. A phrase is the text of a C string between two
conversions. A message that is reworded therefore no longer matches, unless other messages happen to
supply its old phrases, which is likely only for very short ones. Punctuation, case and the ending of
a plural are ignored.
"""
import pathlib
import re
import sys

STRING = r'"(?:[^"\\\n]|\\.)*"'
C_TOKEN = re.compile(rf"/\*.*?\*/|'(?:[^'\\]|\\.)'|({STRING}(?:[\s\\]*{STRING})*)", re.DOTALL)
# A conversion at the end of a string is completed by a macro such as PRIu64.
CONVERSION = re.compile(r"%[-#0-9.*]*(?:[hlz]*[a-zA-Z]|$)")
WORD = re.compile(r"(?:\./)?\w+")
# A number, a path, or a name in capitals, which the source may build with a macro.
VALUE = re.compile(r"\d\w*|\./\w+|[A-Z][A-Z0-9_]+")


def stems(words):
    return tuple(re.sub(r"(ies|s|y)$", "", word.lower()) for word in words)


def read_phrases(folders):
    phrases = set()
    for folder in folders:
        for path in pathlib.Path(folder).rglob("*.[ch]"):
            for strings in filter(None, C_TOKEN.findall(path.read_text(encoding="utf-8"))):
                text = "".join(part[1:-1] for part in re.findall(STRING, strings))
                for phrase in CONVERSION.split(re.sub(r"\\.", " ", text)):
                    phrases.add(stems(WORD.findall(phrase)))
    return phrases


def unmatched_words(line, phrases):
    """Return the words of the line from the furthest point that phrases and values reach."""
    words = WORD.findall(line)
    stemmed = stems(words)
    reached = {0}
    for start, word in enumerate(words):
        if start not in reached:
            continue
        if VALUE.fullmatch(word):
            reached.add(start + 1)
        ends = range(start + 1, len(words) + 1)
        reached.update(end for end in ends if stemmed[start:end] in phrases)
    return words[max(reached):]


def main(page, *folders):
    text = pathlib.Path(page).read_text(encoding="utf-8")
    lines = re.findall(r"^softnic: (.*(?:\n +.*)*)", text, re.MULTILINE)
    phrases = read_phrases(folders)
    stale_count = 0
    for line in lines:
        rest = unmatched_words(line, phrases)
        if rest:
            stale_count += 1
            print(f"softnic: {line}\nNo message has the words: {' '.join(rest)}\n")
    print(f"{len(lines)} quoted, {stale_count} stale")
    return 1 if stale_count or not lines else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

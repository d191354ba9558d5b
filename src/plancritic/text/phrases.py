"""Cuts an English prompt into phrases at its connectives."""

import re
from dataclasses import dataclass

_AMOUNT = r"(?:an? |some |one |two |three |several |[\d.]+ ?)?(?:few |couple of |short |brief |little |long )?"
_PAUSE = rf"{_AMOUNT}(?:while|pause|moments?|seconds?|secs?|bit|time|silence)"
_IS = r"(?:(?:which |that )?(?:is|are|was|were) )?"
_SOON = r"(?:(?:soon|shortly|right|just|immediately) )?"
_TIME_OF_DAY = r"(?:midnight|noon|dark|dawn|dusk|sunrise|sunset|hours|work|school|bed|bedtime)\b"
# "After that, rain", but not "after that dog barks".
_THAT = (
    r"(?:which|it(?=[,.;]|$)|th(?:at|is)(?=[,.;]|$| (?:an?|the|some\w*|there)\b)|"
    r"(?<=and after )that|(?<=and before )that)"
)
# Tried in this order, so that a longer connective wins over one that it starts with.
_CONNECTIVES = {
    "earlier": rf"but first|{_SOON}(?:before|prior to) {_THAT}|beforehand|{_IS}preceded by",
    "first": (
        r"(?<!the )(?:at )?first(?:ly)?(?: of all)?|(?:it )?(?:start|begin|open)(?:s|n?ing)? with|"
        r"to (?:start|begin)(?: with)?(?=,)"
    ),
    "next": (
        rf"{_SOON}(?:after|follow(?:s|ing)) (?:{_PAUSE}|{_THAT})|(?:(?<=^)|(?<=[,.;] )|(?<=then ))after that|"
        rf"{_PAUSE} (?:later|after(?=,))|{_IS}(?:\w+ly )?followed(?: \w+ly)? by|then|{_SOON}afterwards?|later(?: on)?|"
        r"(?<!the )next(?! (?:to|door))|finally|lastly|subsequently|eventually|(?:at|in) the end(?! of)|at last|"
        r"until|till|preced(?:es?|ing)|(?:giv(?:es?|ing) way|lead(?:s|ing)) to|(?:turn|fad)(?:e?s|ing) into|"
        rf"(?:end|finish)(?:e?s|ing)? (?:with|in)|{_IS}interrupted by|to finish(?=,)|(?:second|third|last)(?:ly)?(?=,)"
    ),
    "before": rf"{_SOON}(?:before|prior to)(?! {_TIME_OF_DAY})",
    "after": rf"{_SOON}after(?! {_TIME_OF_DAY})|following|follows?|as soon as|(?<!at )once(?= (?:an?|the|some\w*) )",
    "absent": r"without(?: any)?|(?:with |but |and )?(?:no|not)",
    "together": (
        r"(?<!for a )(?:while|whilst)|as well as|as|when|during|meanwhile|"
        r"(?:all )?(?:at the same time(?: as)?|at once)|"
        rf"simultaneously|(?:along|together|mixed) with|{_IS}accompanied by|alongside|"
        r"with(?= (?:\w+ ){1,3}(?:\w+ing\b|in the (?:background|distance)))|(?<=, )(?:with|over|under)(?! and)"
    ),
    "and": r"and|but|plus|&|\+",
}
_BOUNDARY = re.compile(
    "|".join(rf"(?P<{kind}>(?<![\w-])(?:{words})(?![\w-]))" for kind, words in _CONNECTIVES.items())
    + r"|(?P<stop>(?:(?<!\S)\d\d?[.)]|[.!?]+)(?=\s|$)|[;\n→]|-+>)|(?P<comma>,(?!\d))",
    re.IGNORECASE,
)
# What a connective means when it ends a clause, as in "rain follows" or "a dog barks first".
_TRAILING = {"first": "earlier", "before": "earlier", "earlier": "earlier", "after": "next", "next": "next"}
_TRAILING["together"] = "all together"
_CLAUSE_END = re.compile(r"\s*(?:[,.;!?\n]|$|and\b|then\b)", re.IGNORECASE)
_LOOSE_ENDS = re.compile(
    r"^(?:[\s,.;]|and\b|first(?:ly)?\b)+|(?<![\s,.;])(?:[\s,.;]+(?:and|but))?[\s,.;]*$", re.IGNORECASE
)
_FILLER = re.compile(r"^(?:(?:(?:in )?comes?|there(?:'s| is| are)|(?:you|we|i) (?:can )?hear)\b\s*)+", re.IGNORECASE)
# Words for how, when or where, which make no event on their own.
_CIRCUMSTANCE = (
    r"(?!\w*fly\b)\w+ly|again|twice|once|nearby|outside|overhead|somewhere|far away|both|all|it|soon|now|"
    r"(?:in|at|from|for) (?:the |a )?(?:distance|background|night|dawn|morning|afar|while|moment|start|beginning)"
)
_ADJECTIVE = (
    r"loud|soft|deep|low|high|long|short|big|small|slow|fast|quick|sharp|heavy|light|old|young|distant|faint|gentle|"
    r"steady|sudden|quiet|strong|cold|warm|dry|wet|large|tiny|little|harsh|shrill|happy|sad|angry|hungry|noisy|rusty|"
    r"calm|dark|bright|black|white|brown|red|grey|gray|\w{3,}(?:ful|ous|less)|excited|tired|muffled|rapid|high-pitched"
)
# Verbs that need their subject: alone, "howls" might be a dog or the wind.
_VERB = (
    r"(?:growl|howl|roar|hiss|whistl|hum|buzz|rumbl|crash|crack|crackl|pop|splash|whin|squeal|squeak|ring|beep|chirp|"
    r"sing|call|cr[iy]|scream|wail|grunt|snort|rattl|rev|idl|click|whir|groan|moan|blow|spin|snap|clos|shut|open|stop|"
    r"start|fad|pass|mov|run|roll|break|fall|pant|purr|sputter|echo|bang|boom)(?:e?s?|\w?ing)"
)
_ONLY_CIRCUMSTANCE = re.compile(rf"(?:(?:{_CIRCUMSTANCE})(?: |$))+", re.IGNORECASE)
_ONLY_ADJECTIVES = re.compile(rf"(?:(?:an?|the|very|and|{_ADJECTIVE})(?:,? |$))+", re.IGNORECASE)
_SAYS_MORE = re.compile(rf"(?:{_VERB}|out|forth|down|off|over)(?: (?:{_CIRCUMSTANCE}))*", re.IGNORECASE)


@dataclass
class Phrase:
    text: str
    links: set[str]  # the kinds of connective that tie it to what came before


def cut_phrases(prompt: str) -> list[Phrase]:
    prompt = re.sub(r"[^\S\n]+", " ", prompt)
    phrases: list[Phrase] = []
    links: set[str] = set()
    start = position = 0
    for boundary in [*_BOUNDARY.finditer(prompt), None]:
        stop, end = boundary.span() if boundary else (len(prompt), len(prompt))
        text = _FILLER.sub("", prompt[position:stop].strip(' \t\r:"()-–—…'))
        kind = (boundary and boundary.lastgroup) or "stop"
        named = any(character.isalnum() for character in text) and not _ONLY_CIRCUMSTANCE.fullmatch(text)
        if named and phrases and links <= {"and", "comma"} and _continues(phrases[-1].text, text):
            phrases[-1].text = prompt[start:stop].strip()
        elif named:
            phrases.append(Phrase(text, links if phrases else links - {"comma"}))
            start = position
        if named:
            links = set()
        if named and kind in _TRAILING and _CLAUSE_END.match(prompt, end):
            phrases[-1].links.add(_TRAILING[kind])
        else:
            links.add("next" if kind == "after" and _CLAUSE_END.match(prompt, end) else kind)
        position = end
    return phrases


def cut_at_then(prompt: str) -> list[str]:
    """The stretches of a prompt between words such as "then", each in its own words."""
    cuts = [found for found in _BOUNDARY.finditer(prompt) if found.lastgroup == "next" or found[0][-1] in ">→"]
    edges = zip([0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), None], strict=True)
    stretches = (_LOOSE_ENDS.sub("", prompt[start:stop]) for start, stop in edges)
    return [stretch for stretch in stretches if stretch]


def _continues(previous: str, text: str) -> bool:
    """Whether `text` belongs to the previous phrase, as in "a loud, deep bell" or "wind blows and howls"."""
    return bool(_ONLY_ADJECTIVES.fullmatch(previous) or (" " in previous and _SAYS_MORE.fullmatch(text)))

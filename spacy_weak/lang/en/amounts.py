"""Grammars for numbers, money, percentages, dates and times of day."""

from spacy.util import registry

from ...matcher.grammar import Grammar

_DIGITS = r"[-+−]?(?:\d+(?:[,.]\d+)*|\.\d+|\d+/\d+|\d*[½¼¾⅓⅔])"
_UNITS = "one|two|three|four|five|six|seven|eight|nine"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_TEENS = "ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
_SCALES = "hundred|thousand|(?:m|b|tr)illion|dozen|lakh|crore"
_ORDINAL = (
    r"(?i:\d+(?:st|nd|rd|th)|first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf)th"
    rf"|(?:thir|four|fif|six|seven|eigh|nine)teenth|(?:{_TENS.replace('ty', 'tieth')})"
    r"|(?:hundred|thousand|million)th)"
)
_NUMBER_CLASSES = {
    "digits": rf"{_DIGITS}(?:–{_DIGITS})?",
    "unit": f"(?i:{_UNITS})",
    "tens": f"(?i:{_TENS})",
    "teen": f"(?i:zero|{_TEENS})",
    "scale": f"(?i:{_SCALES})",
    "a": "(?i:an?)",
    "and": "and",
    "hyphen": "[-–]",
}
_SMALL = "(?: <tens> (?: <hyphen>? <unit> )? | <unit|teen> )"
# Bounded repeats keep a long row of number words from taking quadratic time.
_NUMBER = f"""(?: <digits> <scale>{{0,2}}
    | (?: {_SMALL} | <a> (?=<scale>) ) (?: <scale>{{1,2}} (?: <and>? {_SMALL} )? ){{0,6}} )"""

_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|RMB|INR|NOK|SEK|DKK|HKD|SGD|BRL|MXN|ZAR|RUB|KRW|PLN"
_SYMBOL = r"[A-Z]{0,3}[$£€¥₹₩₽₺₪₫฿₦₱₴¢]"
_CURRENCIES = (
    "(?:dollar|euro|cent|pound|franc|peso|rupee|ro?uble|shilling|dinar|dirham|riyal|shekel|buck)s?"
    "|pence|yen|yuan|renminbi|kroner?|kron[ao]r?|lir[ae]|baht|rand|sterling"
)


_MONTHS = "january|february|april|june|july|september|october|november|december"
_SHORT_MONTHS = "jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_YEAR = r"(?:1\d|20)\d\d"
_CLOCK = r"(?:[01]?\d|2[0-4]):[0-5]\d(?::[0-5]\d)?"
_HOUR = r"(?:0?[1-9]|1[0-2])(?:\.[0-5]\d)?"
_MERIDIEM = r"(?i:[ap]\.?m\.?)"


@registry.misc("spacy_weak.Money.v1")
def make_money_grammar(label: str = "MONEY") -> Grammar:
    """Match amounts with a currency symbol, code or name."""
    token_classes = {
        "symbol": rf"{_SYMBOL}|{_CODES}|Rs\.?",
        "joined": rf"(?:{_SYMBOL}|{_CODES}){_DIGITS}(?i:k|m|mn|bn?|tn)?",
        "short": rf"{_DIGITS}(?i:k|m|mn|bn?|tn)",
        "suffix": "k|K|m|M|mn|bn|tn|mln|bln",
        "currency": f"(?i:{_CURRENCIES})",
        "country": r"U\.?S\.?|American|Canadian|Australian|Swiss|British|Japanese|Indian|Chinese"
        "|Norwegian|Swedish|Danish|Mexican|French|Russian",
        **_NUMBER_CLASSES,
    }
    pattern = f"""
        <symbol> (?: <short> | <digits> <suffix> | {_NUMBER} ) (?: <hyphen> <digits> <scale>? )?
            <currency>?
        | <joined> <scale|suffix>?
        | (?: <short> | <digits> <suffix> | {_NUMBER} )
            (?: <country>? <currency>{{1,2}} | <symbol> (?! <digits|short> ) )
    """
    return Grammar(token_classes, pattern, label)


@registry.misc("spacy_weak.Percents.v1")
def make_percent_grammar(label: str = "PERCENT") -> Grammar:
    """Match percentages and percentage points."""
    token_classes = {
        "percent": r"(?i:%|percent|pct\.?)",
        "joined": rf"{_DIGITS}(?:%?[-–]{_DIGITS})?%",
        "per": "(?i:per)",
        "cent": r"(?i:cent\.?)",
        "percentage": "(?i:percentage)",
        "points": "(?i:points?)",
        **_NUMBER_CLASSES,
    }
    pattern = f"""
        (?: <digits> <hyphen> )? {_NUMBER} <hyphen>?
            (?: <percent> | <per> <cent> | <percentage> <points> )
        | <joined>
    """
    return Grammar(token_classes, pattern, label)


@registry.misc("spacy_weak.Cardinals.v1")
def make_cardinal_grammar(label: str = "CARDINAL") -> Grammar:
    """Match cardinal numbers in digits or words."""
    token_classes = {"ordinal": _ORDINAL, **_NUMBER_CLASSES}
    return Grammar(token_classes, f"<tens> <hyphen> <ordinal> | (?P<select> {_NUMBER} )", label)


@registry.misc("spacy_weak.Ordinals.v1")
def make_ordinal_grammar(label: str = "ORDINAL") -> Grammar:
    """Match ordinal numbers in digits or words."""
    token_classes = {
        "second": "(?i:second)",
        "ordinal": _ORDINAL,
        "per": "(?i:per)",
        **_NUMBER_CLASSES,
    }
    pattern = """
        <per|digits|unit|teen> <hyphen>? <second>  # a unit of time
        | (?P<select> (?: <tens> <hyphen>? )? <ordinal|second> )
    """
    return Grammar(token_classes, pattern, label)


@registry.misc("spacy_weak.Dates.v1")
def make_date_grammar(label: str = "DATE") -> Grammar:
    """Match absolute and relative dates."""
    token_classes = {
        "month": f"(?i:{_MONTHS})",
        # Also verbs or names: these need a number or a preposition beside them.
        "maybe_month": rf"March|May|August|MARCH|MAY|AUGUST|(?=[A-Z])(?i:{_SHORT_MONTHS})\.?",
        "lower_month": rf"march|may|august|(?:{_SHORT_MONTHS})\.?",
        "weekday": "(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)days?)",
        "whole": rf"{_DAY}([/.]){_DAY}\1(?:\d\d|{_YEAR})|{_YEAR}([-/.]){_DAY}\2{_DAY}"
        rf"|{_DAY}-(?i:{_SHORT_MONTHS}|may)-\d\d(?:\d\d)?|{_YEAR}[–/](?:\d\d|{_YEAR})"
        r"|(?i:yesterday|today|tomorrow)",
        "decade": rf"(?:mid-)?(?:{_YEAR}|['’]\d0)['’]?s|mid-{_YEAR}",
        "year": _YEAR,
        "day": rf"{_DAY}(?:–{_DAY})?",
        "nth": _ORDINAL,
        "century": "(?i:century|centuries|millennium)",
        "period": "(?i:(?:day|week|weekend|fortnight|month|year|decade)s?)",
        "season": "(?i:spring|summer|autumn|fall|winter|quarter)",
        "next": "(?i:last|next|this)",
        "early": "(?i:early|mid|late)",
        "ago": "ago|earlier|later",
        "era": r"BCE?|AD|CE|B\.C\.|A\.D\.",
        "in": "(?i:in|since|until|during|through)",
        "of": "of",
        "the": "(?i:the)",
        "comma": ",",
        "currency": "[A-Z]{0,3}[$£€¥#]",
        "measure": rf"%|(?i:{_SCALES})|percent|people|(?:dollar|euro|pound|mile|metre|meter|ton)s"
        "|feet|ft|km|kg|m",
        **{name: test for name, test in _NUMBER_CLASSES.items() if name != "scale"},
        "scale": "(?!)",
    }
    month = "<month|maybe_month>"
    any_month = "<month|maybe_month|lower_month>"
    year = "<year> (?! <measure> )"
    pattern = f"""
        <currency> <year> | (?: <in> (?= <maybe_month> ) )? (?P<select>
            (?: <weekday> <comma>? )? (?:
                (?: <day> <hyphen> )? (?: <day> | (?: <tens> <hyphen> )? <nth> <of>? )
                    (?: {any_month} <comma>? {year} | {month} )
                | {any_month} <day|nth> <comma>? {year}
                | {month} (?: <the>? <nth> | <day> (?! <measure> ) (?: <hyphen> <day> )? )
                    (?: <comma>? {year} )?
            )
            | <year> <hyphen> <day> <hyphen> <day> | <day> <hyphen> <day> <hyphen> <year>
            | (?: <early|next> <hyphen>? )? (?: {any_month} <comma|of>? {year} | <month> )
            | (?<= <in> ) <maybe_month> | <early|next> <hyphen>? <maybe_month>
            | <next>? <weekday> | <next> <period|season|century> | <season> <of>? {year}
            | (?: <early> <hyphen>? )? (?:
                (?: <tens> <hyphen> )? <nth> <hyphen>? <century> <era>?
                | <decade> | {year} (?: <hyphen> <year|day|digits> (?! <hyphen> ) )? <era>?
            )
            | <day|digits> <era> | <whole>
            | (?: <day> | {_NUMBER} | <a> ) <period|century> <ago>
        )
    """
    return Grammar(token_classes, pattern, label)


@registry.misc("spacy_weak.Times.v1")
def make_time_grammar(label: str = "TIME") -> Grammar:
    """Match times of day."""
    token_classes = {
        "joined": rf"(?:{_CLOCK}|{_HOUR}){_MERIDIEM}|(?i:noon|midday|midnight|tonight)",
        "clock": _CLOCK,
        "hour": _HOUR,
        "meridiem": _MERIDIEM,
        "oclock": "(?i:o['’]clock)",
        "zone": "GMT|UTC|BST|CES?T|[ECMP][SD]?T",
        "fraction": "(?i:half|quarter)",
        "past": "past|to",
        "this": "(?i:this|last|yesterday|tomorrow)",
        "part": "morning|afternoon|evening|night",
        **_NUMBER_CLASSES,
    }
    pattern = """
        (?: <clock> <meridiem>? | <hour|unit|teen> <meridiem|oclock> | <joined> ) <zone>?
        | <fraction> <past> <hour|unit|teen> <meridiem|oclock>?
        | <this> <part>
    """
    return Grammar(token_classes, pattern, label)

"""The guard on formulas: only column names, numbers and a short list of functions get through.

A formula becomes a skeleton such as `v0 * v1 + v2`, whose variables are checked expressions.
The formula library sees only the skeleton, and no text of the user's is ever run.
"""

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from survmix_cli.errors import quoted, suggestion

FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "I")
MOST_TOKENS = 1000
MOST_DEPTH = 12
NAME = r"[^\W\d][\w.]*"
TOKEN = re.compile(
    rf"\s*(?:(?P<name>{NAME}|`[^`]+`)|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    r"|(?P<symbol>\*\*|%in%|\S))"
)
NO_INTERCEPT = re.compile(r"(?<=\( )(0|- 1) \+ | (- 1|\+ 0)(?= [-+)]|$)")
POWER = re.compile(r"I\((.+)\^(\d)\)")
ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd)
R_HABITS = {
    "Surv": "Give the response its own key: `response: {time: day, event: dead}`.",
    "factor": "List the column under `data`, as in `data: {path: …, factors: [dose]}`.",
    "poly": "Write the powers out: `dose + I(dose^2)`.",
    "frailty": "Write `random: [cage]`; or with `cox`, `random: [{group: cage, distribution: gamma}]`.",
    "cluster": "Write `random: [cage]`; or with `cox`, `method: {name: gee, cluster: cage}`.",
    "strata": "With `cox`, list the column under the key `strata`; otherwise put it in `scale`.",
    "relevel": "Order the levels under `data`: `factors: {treatment: [control, A, B]}`.",
}
R_HABITS |= dict.fromkeys(("as.factor", "C"), R_HABITS["factor"])
R_HABITS |= dict.fromkeys(("random", "frailty.gamma", "frailty.gaussian"), R_HABITS["frailty"])


@dataclass(frozen=True)
class Variable:
    """A column, or arithmetic on columns. In `expression`, `c0` is the first of `columns`."""

    label: str
    columns: tuple[str, ...]
    expression: str | None = None

    @property
    def text(self) -> str:
        """The variable as it is written in a formula."""
        plain = self.expression or re.fullmatch(NAME, self.label)
        return self.label if plain else f"`{self.label}`"

    @cached_property
    def power(self) -> float:
        """The exponent: 3 for `I(x^3)`, and 1 for anything that is not a plain power."""
        match = POWER.fullmatch(self.label)
        return float(match[2]) if match and self.expression else 1

    @cached_property
    def base(self) -> str:
        match = POWER.fullmatch(self.label)
        return match[1].strip("`") if match and self.expression else self.label


@dataclass(frozen=True)
class Formula:
    text: str
    skeleton: str
    variables: tuple[Variable, ...]
    offsets: tuple[Variable, ...]

    @property
    def columns(self) -> list[str]:
        return [column for variable in self.variables + self.offsets for column in variable.columns]


Token = tuple[str, str]


def parse_formula(text: str) -> Formula:
    """Check a formula and reduce it to its skeleton. A fault raises ValueError, with advice."""
    text = text.strip().removeprefix("~").strip()
    tokens = _tokens(text)
    variables: list[Variable] = []
    offsets: list[Variable] = []
    skeleton: list[str] = []
    while tokens:
        (kind, word), is_call = tokens[0], tokens[1:2] == [("symbol", "(")]
        if kind != "name":
            skeleton.append(tokens.pop(0)[1])
        elif word == "offset" and is_call:
            offsets.append(_call(tokens))
            if skeleton[-1:] not in ([], ["+"]) or (tokens and tokens[0][1] not in "+-"):
                raise ValueError("an offset stands alone: write `dose + offset(log(n))`.")
            skeleton.append("offset")
        else:
            variable = _call(tokens) if is_call else _column(tokens.pop(0)[1])
            if variable not in variables:
                variables.append(variable)
            skeleton.append(f"v{variables.index(variable)}")
    _check_skeleton(skeleton, [variable.text for variable in variables])
    joined = " ".join(skeleton).replace("+ offset", "").replace("offset", "1")
    return Formula(text, _as_in_r(joined), tuple(variables), tuple(offsets))


def _as_in_r(skeleton: str) -> str:
    """Rewrite `%in%` and a bracketed `0 +`, which the formula library would read otherwise than R does."""
    if "%in% (" in skeleton:
        raise ValueError("write the terms after `%in%` out, as in `a:b:c`.")
    skeleton = skeleton.replace("%in%", ":")
    if not any(_in_brackets(skeleton, match.start()) for match in NO_INTERCEPT.finditer(skeleton)):
        return skeleton
    if "- (" in skeleton:
        raise ValueError("to leave out the intercept, begin the formula with `0 +`.")
    return f"0 + {NO_INTERCEPT.sub('', skeleton)}"


def _in_brackets(text: str, place: int) -> bool:
    return text.count("(", 0, place) > text.count(")", 0, place)


def _tokens(text: str) -> list[Token]:
    tokens = [(str(match.lastgroup), match.group().strip()) for match in TOKEN.finditer(text)]
    words = [word for _, word in tokens]
    if len(tokens) > MOST_TOKENS:
        raise ValueError(f"the formula has more than {MOST_TOKENS} parts. Use fewer terms.")
    if "|" in words:
        group = "".join(words[words.index("|") + 1 :]).lstrip("|").split(")")[0]
        reason = "random effects have their own key. Remove the bracket with `|`, and add the line"
        slope = f"`random: [{{group: {group}, location: 1 + x}}]` (`hazard`, with `cox`)"
        raise ValueError(f"{reason} `random: [{group}]`; for a slope, {slope}.")
    if "~" in words:
        raise ValueError(f"write only what follows the `~`. {R_HABITS['Surv']}")
    for (kind, word), following in zip(tokens, words[1:], strict=False):
        if kind == "name" and following == "(" and word not in (*FUNCTIONS, "offset"):
            mend = R_HABITS.get(word) or suggestion(word, (*FUNCTIONS, "offset"), "functions")
            raise ValueError(f"{quoted(word)} is not a function that a formula may use. {mend}")
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if depth > MOST_DEPTH:
            raise ValueError(f"brackets are nested more than {MOST_DEPTH} deep. Remove some.")
        if depth < 0:
            break
    if depth:
        raise ValueError("the brackets do not pair up. Add or remove one.")
    return [(kind, "^" if word == "**" else word) for kind, word in tokens]


def _column(name: str) -> Variable:
    name = name.strip("`").strip()
    return Variable(name, (name,))


def _call(tokens: list[Token]) -> Variable:
    """Take a function call off the front of the tokens."""
    taken, depth = [tokens.pop(0)], 0
    while depth or len(taken) == 1:
        taken.append(tokens.pop(0))
        depth += (taken[-1][1] == "(") - (taken[-1][1] == ")")
    label = "".join(word for _, word in taken)
    columns: list[str] = []
    python = []
    for (kind, word), (_, following) in zip(taken, [*taken[1:], ("", "")], strict=True):
        if kind == "name" and following != "(":
            columns.append(_column(word).label)
            python.append(f"c{len(columns) - 1}")
        elif kind == "number":
            python.append(repr(min(float(word), 1e308)))
        else:
            python.append({"^": "**", "offset": "I"}.get(word, word))
    expression = " ".join(python)
    if not columns or len(taken) > 100 or not _is_arithmetic(expression):
        reason = f"{quoted(label)} is not arithmetic on a column."
        mend = "Inside a function use columns, numbers and + - * / ^, as in `log(dose + 1)` or `I(dose^2)`."
        raise ValueError(f"{reason} {mend}")
    return Variable(label, tuple(columns), expression)


def _is_arithmetic(expression: str) -> bool:
    try:
        nodes = list(ast.walk(ast.parse(expression, mode="eval").body))
    except SyntaxError, ValueError:
        return False
    allowed = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, ast.Constant, *ARITHMETIC)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return (
        all(isinstance(node, allowed) for node in nodes)
        and all(len(call.args) == 1 and getattr(call.func, "id", "") in FUNCTIONS for call in calls)
        and all(isinstance(value, float) for value in constants)
    )


def _check_skeleton(skeleton: list[str], names: list[str]) -> None:
    """Check that terms and operators alternate."""
    expect_term = True
    for before, word in zip(["", *skeleton], skeleton, strict=False):
        is_variable = re.fullmatch(r"v\d+", word)
        shown = quoted(names[int(word[1:])] if is_variable else word)
        if before == "^":
            if word not in tuple("123456789") or skeleton[skeleton.index("^") - 1] != ")":
                raise ValueError("for a power write `I(dose^2)`; `(a + b)^2` means interactions.")
            expect_term = False
        elif expect_term and (is_variable or word in ("0", "1", "offset")):
            expect_term = False
        elif expect_term and (word == "(" or (word == "-" and before in ("", "(", "+"))):
            continue
        elif not expect_term and word in ("+", "-", "*", ":", "/", "^", "%in%", ")"):
            expect_term = word != ")"
        else:
            raise ValueError(
                f"{shown} is out of place. Join terms with + * or :, and put a column name that "
                f'has spaces or signs in backticks, as in "`body mass` + dose".'
            )
    if expect_term:
        raise ValueError("the formula ends too soon. Finish the last term, or write 1 for none.")

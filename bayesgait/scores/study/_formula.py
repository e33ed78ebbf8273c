"""Reading a formula: its fixed effects, in formulaic's notation, and lme4's group terms."""

import ast
import re
from dataclasses import dataclass
from typing import Any

from bayesgait.core._errors import InputError, name_list

MOST_TERMS = 100
_LONGEST, _MOST_FACTORS = 1_000, 8
_GROUP = re.compile(r"(?:^|\+)\s*\(((?:[^()|]|\([^()]*\))*)\|\|?([^()|]*)\)\s*(?=\+|$)")
_NAME = re.compile(r"`([^`]+)`|([^\W\d][\w.]*)")
_FUNCTIONS = {
    *("C", "I", "Treatment", "Sum", "contr.treatment", "contr.sum", "center", "scale", "poly", "bs", "abs"),
    *(prefix + name for prefix in ("", "np.") for name in ("log", "log2", "log10", "exp")),
    *("np.sqrt", "np.log1p"),
}
_ARITHMETIC = (
    *(ast.Expression, ast.Name, ast.Constant, ast.Load, ast.List, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


@dataclass(frozen=True)
class Group:
    """A random effect: a value for each combination of the columns ``by``, times any ``slope`` column."""

    by: tuple[str, ...]
    slope: str | None = None
    by_arm: bool = False
    """Whether each arm has an sd of its own."""

    @property
    def name(self) -> str:
        return ":".join([*self.by, *([f"slope({self.slope})"] if self.slope else [])])

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.by, self.slope) if self.slope else self.by


@dataclass(frozen=True)
class Formula:
    """``fixed`` is formulaic's. ``variables`` are the columns that it names, of which some are in ``C()``."""

    text: str
    fixed: Any
    variables: tuple[str, ...]
    categories: frozenset[str]
    groups: tuple[Group, ...]


def read_formula(text: str) -> Formula:
    import formulaic
    from formulaic.errors import FormulaicError

    right = re.sub(r"^\s*(score\s*)?~", "", text).strip()
    if "~" in right:
        raise InputError("A formula has no left side: write it as 'arm*visit + age + (1|site)'.")
    fixed = _GROUP.sub("", right).strip().removeprefix("+") or "1"
    if "|" in fixed:
        raise InputError(f"The formula {text!r} cannot be read: add a group term as in 'age + (1|site)'.")
    # Each `*` doubles the terms, so their number must be bounded before they are written out.
    if len(text) > _LONGEST or any(part.count("*") >= _MOST_FACTORS for part in fixed.split("+")):
        raise InputError(
            f"A formula may have up to {_LONGEST:,} characters, and make up to {MOST_TERMS} terms."
        )
    try:
        parsed: Any = formulaic.Formula(fixed)
        code = [own.expr for term in parsed for own in term.factors if own.eval_method.value == "python"]
        trees = [ast.parse(re.sub("`[^`]*`", "x", own), mode="eval") for own in code]
    except (FormulaicError, SyntaxError, ValueError) as error:
        raise InputError(f"The formula {text!r} cannot be read: {first_line(error)}") from None
    for tree in trees:
        _check_arithmetic(tree, text)
    if "1" not in map(str, parsed):
        raise InputError(f"The formula {text!r} must keep its intercept, from which effects are measured.")
    names = {name for term in parsed for name in columns_of(term)}
    return Formula(
        text,
        parsed,
        tuple(sorted(names, key=lambda name: (fixed.find(name), name))),
        frozenset(name for name in names if re.search(rf"\bC\(\s*`?{re.escape(name)}\b", fixed)),
        tuple(group for left, by in _GROUP.findall(right) for group in _groups(left, by, text)),
    )


def columns_of(term: Any) -> set[str]:
    """The columns that one of formulaic's terms reads."""
    return {name for factor in term.factors for name in _names_in(factor)}


def _names_in(factor: Any) -> set[str]:
    if factor.eval_method.value != "python":
        return {factor.expr} if factor.eval_method.value == "lookup" else set()
    code = re.sub(r"'[^']*'|\"[^\"]*\"|\w+\s*=(?!=)|[\w.]+\s*(?=\()", " ", factor.expr)
    return {quoted or plain for quoted, plain in _NAME.findall(code)} - {"True", "False", *_FUNCTIONS}


def first_line(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0]


def _check_arithmetic(node: ast.AST, text: str) -> None:
    """formulaic runs what it is given as Python, and opening a run must run no code from its folder."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) in _FUNCTIONS:
        parts: Any = [*node.args, *node.keywords]
    elif isinstance(node, ast.Attribute) and ast.unparse(node) in _FUNCTIONS:
        parts = []
    elif isinstance(node, _ARITHMETIC):
        parts = ast.iter_child_nodes(node)
    else:
        raise InputError(
            f"The formula {text!r} may use arithmetic and the functions {name_list(sorted(_FUNCTIONS), 30)}, "
            f"not {ast.unparse(node)!r}."
        )
    for part in parts:
        _check_arithmetic(part, text)


def _groups(left: str, right: str, text: str) -> list[Group]:
    """``(1 + x | a/b)`` is an intercept and a slope for each ``a``, and for each ``b`` within it."""

    def name(part: str) -> str:
        if not (match := _NAME.fullmatch(re.sub(r"^C\((.*)\)$", r"\1", part.strip()))):
            raise InputError(
                f"The formula {text!r} has {part.strip()!r} in a group term, which takes columns."
            )
        return match[1] or match[2]

    parts = [part.strip() for part in re.sub(r"-\s*1\b", "+ 0", left).split("+") if part.strip()]
    slopes = [None] * ("0" not in parts) + [name(part) for part in parts if part not in ("0", "1")]
    levels = [[name(part) for part in level.split(":")] for level in right.split("/")]
    nested = [tuple(name for level in levels[: depth + 1] for name in level) for depth in range(len(levels))]
    return [Group(by, slope) for by in nested for slope in slopes]

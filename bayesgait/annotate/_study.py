"""What a study asks: its kind, its attributes and their scales."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bayesgait.annotate._people import roster
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._labels import DEFAULT_ATTRIBUTE, Kind
from bayesgait.tables._attribute_scales import Scales, parse_scales
from bayesgait.tables._queries import Queries
from bayesgait.tables._reading import DeclaredScale
from bayesgait.tables._scale import Scale, parse_scale
from bayesgait.tables._spelling import fold
from bayesgait.tables._store import CANNOT_JUDGE, Store, Study, as_asked

_DEFAULT_SCALES = {"comparisons": "-3..3", "ratings": "1..7"}


def plan_study(
    earlier: Study | None,
    queries: Queries | None,
    *,
    scale: DeclaredScale | None = None,
    attributes: Mapping[str, str] | None = None,
    instructions: str | None = None,
    cannot_judge: bool | None = None,
) -> Study:
    """The study that the options describe. An earlier one keeps its kind and its scales."""
    if earlier is None and queries is None:
        raise InputError("A new study needs QUERIES, a table such as `bayesgait suggest` writes.")
    kind = (earlier or queries).kind  # type: ignore[union-attr]
    if queries is not None and queries.kind != kind:
        raise InputError(f"This study holds {kind}, but the queries are for {queries.kind}.")
    if kind == "rankings":
        raise InputError("The page asks for comparisons, ratings or classes, and not for rankings.")
    scales = parse_scales(kind, scale)
    if earlier is None and scales.plain is None and kind == "classes":
        raise InputError(
            "Name the classes, as in --scale normal,limp,shuffle. For ratings, pass --kind ratings."
        )
    study = earlier or Study(kind, _names(kind, scales.plain or parse_scale(kind, _DEFAULT_SCALES[kind])), {})
    wording = dict(attributes or {})
    if kind == "classes" and wording:
        raise InputError("Classes have no attributes. Use --instructions, or --kind ratings.")
    in_table = queries is not None and "attribute" in queries.columns
    listed = list(queries.columns["attribute"].astype(str).unique()) if queries and in_table else []
    known = dict(study.attributes)
    for name in listed or ([] if known or wording else scales.named):
        known.setdefault(own_spelling(name, known), name)
    for given, words in wording.items():
        name = own_spelling(given, known)
        if name not in known and (in_table or queries is None):
            raise InputError(f"--attribute {given!r}: no query asks about that.")
        if words != given or name not in known:  # A bare name keeps the wording that it has.
            known[name] = words
    known = known or {DEFAULT_ATTRIBUTE: ""}
    study = replace(
        study,
        attributes=known,
        scales=_own_scales(study, known, scales),
        instructions=study.instructions if instructions is None else instructions,
        cannot_judge=study.cannot_judge if cannot_judge is None else cannot_judge,
    )
    grades = (grade for name in known for grade in study.grades_of(name))
    if study.cannot_judge and CANNOT_JUDGE in map(fold, grades):
        raise InputError(f"--cannot-judge adds the answer {CANNOT_JUDGE!r}, so --scale must not list it.")
    return study


def own_spelling(name: str, attributes: Collection[str]) -> str:
    """The study's spelling of an attribute, so that "limp" is "Limp"."""
    return name if name in attributes else next((own for own in attributes if fold(own) == fold(name)), name)


def _own_scales(study: Study, attributes: Collection[str], scales: Scales) -> dict[str, list[str]]:
    """The study's scales by attribute, with those declared for its new attributes."""
    if unknown := [name for name in scales.named if own_spelling(name, attributes) not in attributes]:
        raise InputError(
            f"--scale names {name_list(unknown)}, but the attributes are {name_list(attributes, 12)}."
        )
    if scales.plain and _names(study.kind, scales.plain) != as_asked(study.kind, study.grades):
        raise InputError(
            f"This study's scale is {name_list(study.grades, 12)}, and cannot change. Start a new --store."
        )
    own, unscaled = dict(study.scales), []
    named = {own_spelling(name, attributes): scale for name, scale in scales.named.items()}
    for name in attributes:
        declared = named.get(name)
        if name not in study.attributes and declared:
            own[name] = _names(study.kind, declared)
        elif name not in study.attributes:
            unscaled.append(name)
        elif declared and _names(study.kind, declared) != study.grades_of(name):
            raise InputError(
                f"The scale of {name!r} is {name_list(study.grades_of(name), 12)}, and cannot change. "
                "Start a new --store."
            )
    # Where each attribute has a scale of its own, the default is unlikely to be meant. It could not be
    # changed afterwards, and a running server would ask on it at once.
    if own and unscaled and scales.plain is None and study.attributes.keys() <= own.keys():
        default = _DEFAULT_SCALES[study.kind]
        if study.grades == _names(study.kind, parse_scale(study.kind, default)):
            raise InputError(
                f"No --scale names {name_list(unscaled)}, and a scale cannot change later. "
                f"Pass --scale NAME=GRADES for each, or --scale={default} if that is their scale."
            )
    return own


def _names(kind: Kind, scale: Scale) -> list[str]:
    return as_asked(kind, [str(name) for name in scale.names])


def warn_of_gaps(store: Store) -> None:
    """Tell the study's owner what would leave an annotator at a loss."""
    study = store.study
    if idle := [name for name, _, _, total in roster(store) if not total]:
        warn(
            f"There are no questions for {name_list(idle)}. A row that names an annotator goes only to "
            "that person: add rows that name them, or rows that name nobody."
        )
    unworded = [{DEFAULT_ATTRIBUTE: wording} for wording in ("", DEFAULT_ATTRIBUTE)]
    if study.kind != "classes" and study.attributes in unworded:
        warn(
            "No attribute is named, so the buttons do not say what is being judged. "
            f'Word it with --attribute "{DEFAULT_ATTRIBUTE}=Walks steadily".'
        )

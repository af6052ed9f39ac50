"""The section "family": the loss by name, and what it learnt from the response."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pycito.families import Family, Joint
from pycito.families.custom import Custom
from pycito.families.heads import BoundObjective
from pycito.families.links import Power
from pycito.families.location import Quantiles
from pycito.families.registry import family_class
from pycito.storage.fields import Entries, annotations_of, build, checker, pick

_NAMES = {"outputs": "link_names", "responses": "response_names", "columns": "sample_names"}
_OBJECTIVE = "name outputs responses targets loss_parameters=raw terms factors to_user at_baseline"
_TYPES: dict[str, type[Family]] = {"function": Custom, "quantile": Quantiles, "objectives": Joint}
_LISTED = {"name", "link_name", "link", "estimated", "objectives", *_NAMES.values()}


def write_family(family: Family) -> Entries:
    link, objectives = getattr(family, "link", None), family.objectives if isinstance(family, Joint) else ()
    return {
        "type": next((name for name, kind in _TYPES.items() if isinstance(family, kind)), "built in"),
        **pick(family, "name link=link_name parameters=estimated"),
        "link_floor": link.floor if isinstance(link, Power) else None,
        **{entry: list(getattr(family, attribute)) for entry, attribute in _NAMES.items()},
        "objectives": [pick(o, _OBJECTIVE) | {"family": write_family(o.family)} for o in objectives],
        "learnt": {name: value for name, value in vars(family).items() if name not in _LISTED},
    }


def read_family(section: Entries) -> Family:
    """Its constructor is passed over, as that needs the response and would try a user's function."""
    kind = _TYPES.get(section["type"]) or family_class(section["name"], len(section["columns"]))
    if any(name.startswith("__") or callable(getattr(kind, name, None)) for name in section["learnt"]):
        raise ValueError("a loss has learnt a method")
    attributes: dict[str, Any] = {attribute: tuple(section[entry]) for entry, attribute in _NAMES.items()}
    attributes |= {"name": section["name"], "link_name": section["link"], **section["learnt"]}
    attributes["estimated"] = tuple(section.get("parameters", kind.estimated))
    if kind is Joint:
        attributes["objectives"] = tuple(
            build(BoundObjective, o, _OBJECTIVE, family=read_family(o["family"]))
            for o in section["objectives"]
        )
    else:
        link = kind.links[section["link"]]
        attributes["link"] = (
            replace(link, floor=float(section["link_floor"])) if isinstance(link, Power) else link
        )
    for name, annotation in annotations_of(kind).items():
        if name in attributes and not checker(annotation)(attributes[name]):
            raise ValueError(f"{name!r} of a loss cannot be a {type(attributes[name]).__name__}")
    family = object.__new__(kind)
    vars(family).update(attributes)
    return family

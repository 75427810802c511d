"""The base of all typed settings: read from YAML, with a wrong name or value refused in one line."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from scanner.errors import UsageError


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a mistyped name, with the nearest right one."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), known, 1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(known)}"
    return f"unknown {kind} {name!r}; {hint}"


class _UniqueKeyLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:  # plain YAML silently keeps the last
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(data: bytes, origin: str) -> dict[str, Any]:
    try:
        values = yaml.load(data, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{origin}{line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{origin} is not YAML text: {str(error).splitlines()[0]}") from None
    if values is not None and not isinstance(values, dict):
        raise UsageError(f"{origin} must hold lines of the form 'name: value'")
    return values or {}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest(cls, values: Any) -> Any:
        for name in values if isinstance(values, Mapping) else ():
            if name not in cls.model_fields:
                raise ValueError(unknown("setting", name, cls.model_fields))
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: str = "settings") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            text = first["msg"].removeprefix("Value error, ")
            raise UsageError(": ".join(filter(None, (origin, where, text)))) from None

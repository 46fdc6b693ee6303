"""JSON Schemas that users write, checked and applied without reading any file or URL."""

from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

_OFFLINE: Registry[Any] = Registry()  # It holds nothing, and has no way to retrieve anything.


def check(schema: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError unless `schema` is valid and refers only to parts of itself."""
    try:
        _dialect(schema).check_schema(schema)
        _check_references(schema)
        violations(schema, {})
    except SchemaError as error:
        raise ValueError(f"is not a JSON Schema: at {error.json_path}, {error.message}") from None
    except RecursionError:
        raise ValueError(
            "is nested too deeply, or has a `$ref` that leads only to itself"
        ) from None
    except (AttributeError, TypeError, OverflowError) as error:
        raise ValueError(f"is not a JSON Schema: {error}") from None
    return schema


def violations(schema: dict[str, Any], value: Any) -> list[str]:
    """Each way in which `value` breaks a checked `schema`."""
    validator = _dialect(schema)(schema, registry=_OFFLINE)
    return [f"at {error.json_path}, {error.message}" for error in validator.iter_errors(value)]


def _dialect(schema: dict[str, Any]) -> type[Validator]:
    return validator_for(schema, default=Draft202012Validator)


def _check_references(schema: dict[str, Any]) -> None:
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, _OFFLINE.resolver_with_root(root))]
    seen = set()
    while pending:
        resource, resolver = pending.pop()
        if not isinstance(resource.contents, dict) or id(resource.contents) in seen:
            continue
        seen.add(id(resource.contents))
        pending += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
        for keyword in resource.contents.keys() & {"$ref", "$dynamicRef"}:
            reference = resource.contents[keyword]
            try:
                target = resolver.lookup(reference)
            except (Unresolvable, ValueError):
                raise ValueError(
                    f"refers to `{reference}`, which is not a part of this schema; "
                    "files and URLs are never fetched, so put it under `$defs`"
                ) from None
            if id(target.contents) not in seen:  # It may be a part that the metaschema skips.
                _dialect(schema).check_schema(target.contents)
            part = Resource.from_contents(target.contents, default_specification=DRAFT202012)
            pending.append((part, target.resolver))

"""`KEY=VALUE` arguments, applied to a spec as it was written."""

import copy
import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any

from qsweep.sweeps.spec.dimensions import SETTINGS, dimension, is_range, takes_sizes, unknown
from qsweep.sweeps.spec.nested import MAPPINGS, PARENTS, is_part, with_part
from qsweep.sweeps.spec.variants import VARIANT, flattened
from qsweep.sweeps.spec.yaml_text import parse_yaml

INSTEAD = {"steps": "updates", "updates": "steps"}  # one budget replaces the other


def overridden(written: dict[str, Any], overrides: Sequence[str], sections: Collection[str]) -> dict[str, Any]:
    written = copy.deepcopy(written)
    seen = set()
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (key and equals and text):
            raise ValueError(f"{override!r} is not KEY=VALUE, as in lr=0.001")
        if key in seen:
            raise ValueError(f"{key} is given twice. To sweep it, write {key}=A,B")
        seen.add(key)
        path = key.split(".")
        if path[0] not in sections and path[0] not in SETTINGS and key != VARIANT:
            raise unknown(path[0], [*SETTINGS, *sections], "setting")
        if text.startswith("{") and not re.search("[\"']", text):  # YAML wants a space that people leave out in a shell
            text = re.sub(r"([{,]\s*\w+):", r"\1: ", text)
        try:
            value = parse_yaml(f"[{text}]" if "," in text and not _is_bracketed(text) else text)
        except ValueError as error:
            raise ValueError(f"{override!r}: {re.sub(r'^line 1( is|:) ', '', str(error))}") from None
        if key == VARIANT:
            _choose_variants(written, [name.strip(" \"'") for name in text.strip("[]").split(",")])
            continue
        if path[0] == "variants" and path[2:]:
            path[2:] = [".".join(path[2:])]
        if path[0] in SETTINGS:
            if takes_sizes(key) and re.fullmatch(r"\d+(\s*,\s*\d+)+", text):
                one = "-".join(map(str, value))
                raise ValueError(f"{override} is ambiguous. Write {key}={one} for one value, or space.{override}")
            path.insert(0, "space" if _is_many(key, value, text) else "base")
        if path[0] in ("base", "space") and len(path) > 1:
            path[1:] = [name := ".".join(path[1:])]
            for section in ("base", "space"):
                if isinstance(own := written.get(section), dict):
                    gone = {name} if section != path[0] else set()
                    gone |= {INSTEAD[name]} - seen if name in INSTEAD else set()
                    written[section] = _without({k: v for k, v in own.items() if k not in gone}, name)
            _replace_in_variants(written, name, value)
        _assign(written, path, value)
    return written


def _choose_variants(written: dict[str, Any], names: list[str]) -> None:
    variants = own if isinstance(own := written.get("variants"), dict) else {}
    for name in names:
        if name not in variants:
            raise (
                unknown(name, variants, VARIANT) if variants else ValueError("the spec has no variants to choose from")
            )
    written["variants"] = {name: own for name, own in variants.items() if name in names}


def _replace_in_variants(written: dict[str, Any], name: str, value: Any) -> None:
    """An override holds for every variant. One of `env` keeps the variants that are for those games."""
    variants = written.get("variants")
    if not (variants and isinstance(variants, dict)):
        return
    for variant, settings in list(variants.items()):
        if not isinstance(settings, dict):
            continue
        if name == "env" and "env" in settings:
            wanted, own = (list(dimension("env", envs)) for envs in (value, settings["env"]))  # type: ignore[arg-type]
            variants[variant] = settings | {"env": [env for env in own if env in wanted]}
            if not variants[variant]["env"]:
                del variants[variant]
        else:
            variants[variant] = {k: v for k, v in flattened(settings).items() if k not in (name, INSTEAD.get(name))}
    named = [own.get("env") if isinstance(own, dict) else None for own in variants.values()]
    if name == "env" and all(named):
        for env in dimension("env", value):  # type: ignore[union-attr]
            if not any(env in envs for envs in named if envs):
                raise ValueError(f"no variant is for {env}. Add one, or drop them all with variants={{}} before env=")


def _is_bracketed(text: str) -> bool:
    """Whether one pair of brackets holds all of it, unlike `[1, 2],[3, 4]`."""
    depths = itertools.accumulate((character in "[{") - (character in "]}") for character in text[:-1])
    return text[-1] in "]}" and all(depths)


def _without(settings: dict[str, Any], name: str) -> dict[str, Any]:
    """With a part taken out of its setting, where that is one value."""
    parent = name.partition(".")[0]
    is_one_value = isinstance(value := settings.get(parent), dict) or (
        parent == "wrappers" and value and not isinstance(value[0], list)
    )
    return with_part(settings, name) if is_part(name) and is_one_value else settings


def _is_many(name: str, value: Any, text: str) -> bool:
    if is_part(name) or name in PARENTS:  # these may hold a list themselves, which is then written in brackets
        lists = name == "wrappers" and isinstance(value, list) and any(isinstance(item, list) for item in value)
        return is_range(value) or lists or (isinstance(value, list) and (name in MAPPINGS or not _is_bracketed(text)))
    if isinstance(value, dict):
        return True
    if takes_sizes(name) and text.startswith("["):
        return not all(isinstance(item, int) for item in value)
    return isinstance(value, list)


def _assign(written: dict[str, Any], path: list[str], value: Any) -> None:
    for key in path[:-1]:
        inner = written.get(key)
        if isinstance(inner, str):  # written in short, as in `search: random`
            inner = {"measure" if key == "objective" else "method": inner} if inner.lower() != "none" else None
        if inner and not isinstance(inner, dict):
            raise ValueError(f"{'.'.join(path)} cannot be set, because {key} holds no keys")
        # A copy, since an alias may share this mapping with another place.
        written[key] = dict(inner or {})
        written = written[key]
    written[path[-1]] = value

"""The configs and splits that a Hugging Face repository declares at the top of its README.md."""

from __future__ import annotations

import re
from typing import Any

from nock.errors import InvalidValueError, unknown
from nock.importing.entries import Entry
from nock.importing.report import some


def declared(entries: list[Entry], name: str | None) -> list[Entry]:
    """The files of a config, with their splits where it gives them. There are none if no config is declared."""
    config = config_of(entries, name)
    if config is None:
        return []
    top = re.sub(r"^\.?/+|^\.$", "", str(config.get("data_dir") or "")).rstrip("/")
    inside = [entry for entry in entries if entry.name.startswith(f"{top}/" if top else "")]
    found = [] if config.get("data_files") else inside
    for split, patterns in _patterns(config.get("data_files") or []).items():
        rules = [_as_regex(f"{top}/{each}".lstrip("/")) for each in patterns]
        own = [entry for rule in rules for entry in inside if entry.format and rule.fullmatch(entry.name)]
        if not own:
            raise InvalidValueError(f"No file matches {some(patterns)}, which README.md gives for the split {split!r}.")
        found += [entry._replace(split=split) for entry in dict.fromkeys(own)]
    return found


def config_of(entries: list[Entry], name: str | None) -> dict[str, Any] | None:
    facts: dict[str, Any] = {}
    for file in ("README.md", ".huggingface.yaml"):
        facts |= next((_header(entry) for entry in entries if entry.name == file), {})
    listed = facts.get("configs")
    configs = {str(each.get("config_name", "default")): each for each in listed or () if isinstance(each, dict)}
    if not configs:
        return None
    if name is not None:
        if name not in configs:
            raise unknown("config", name, configs)
        return configs[name]
    defaults = [each for key, each in configs.items() if len(configs) == 1 or key == "default" or each.get("default")]
    if len(defaults) != 1:
        raise several_configs(list(configs))
    return defaults[0]


def several_configs(names: list[str]) -> InvalidValueError:
    return InvalidValueError(
        f"These files hold several configs: {some(names, 30)}.", advice="Choose one with {}.", options=[("config", ...)]
    )


def _header(entry: Entry) -> dict[str, Any]:
    import yaml

    text = entry.read().decode("utf-8-sig", "replace")
    match = re.match(r"\s*---\s*?\n(.*?)\n---", text, re.DOTALL)
    try:
        # The base loader leaves every value as text, so that the config `no` is Norwegian and not False.
        found = yaml.load(match[1] if match else text * entry.name.endswith(".yaml"), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        if "configs:" not in text:
            return {}
        raise InvalidValueError(f"The header of {entry} is not YAML: {error}") from None
    for config in found.get("configs") or () if isinstance(found, dict) else ():
        if isinstance(config, dict):
            config["default"] = str(config.get("default")).lower() == "true"
    return found if isinstance(found, dict) else {}


def _patterns(data_files: Any) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    listed = (
        [{"split": key, "path": value} for key, value in data_files.items()]
        if isinstance(data_files, dict)
        else data_files
    )
    for each in listed if isinstance(listed, list) else [listed]:
        split, paths = (each.get("split", "train"), each.get("path", [])) if isinstance(each, dict) else ("train", each)
        splits.setdefault(re.sub(r"[^\w-]", "_", split), []).extend(paths if isinstance(paths, list) else [paths])
    return splits


def _as_regex(pattern: str) -> re.Pattern[str]:
    parts = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.findall(r"\*\*/|\*+|\[[^][\\]+]|.", pattern.replace("/./", "/").removeprefix("./"))
    return re.compile(
        "".join(
            parts.get(each) or (each.replace("[!", "[^") if each[0] == "[" != each else re.escape(each))
            for each in pieces
        )
    )

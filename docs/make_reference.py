"""Write the generated pages of docs/reference/ from the code: python docs/make_reference.py"""

import inspect
import json
import re
import textwrap
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from hearank.cli import GROUPS, main
from hearank.publish import gauges
from hearank.report.reference import Key, body_keys, parameters_of, routes_of
from hearank.settings import Settings
from hearank.web.app import create_app

FOLDER = Path(__file__).with_name("reference")
SHARED_BY = 6  # An option that this many commands have is described once.
Row = tuple[str, ...]


def described(name: str, description: str | None) -> str:
    if not description:
        raise ValueError(f"{name} has no description")
    return " ".join(description.split())


def table(headings: Row, rows: Iterable[Row]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]) if lines[1:] else ""


def as_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


# Commands


def commands() -> Iterator[str]:
    yield """\
`hearank COMMAND --help` says the same as this page. A command exits with 0 if it is done, 1 if it failed, 2 if it
was used wrongly, and 3 if it answered from a stale list. Results go to standard output, and progress and
[diagnostics](diagnostics.md) to standard error."""
    families = {name: dict(_family(name)) for names in GROUPS.values() for name in names}
    for heading, names in GROUPS.items():
        rows = [(f"[`{name}`](#hearank-{name})", _marked_up(families[name][name].short_help)) for name in names]
        yield table((heading, "What it does"), rows)

    every = {name: command for family in families.values() for name, command in family.items()}
    uses = Counter(row for name, command in every.items() for row in _options(name, command).values())
    common = [row for row, count in uses.items() if count == len(every)]
    shared: dict[str, Row] = {}  # Where a flag has several meanings, the commonest.
    for row, count in uses.most_common():
        if SHARED_BY <= count < len(every):
            shared.setdefault(row[0].strip("`").split()[0], row)
    yield from ("## Shared options", "Every command takes these, before or after its name.")
    yield table(("Option", "Meaning"), common)
    yield "Many take some of these, and then name them below."
    yield table(("Option", "Meaning"), (row for row in uses if row in shared.values()))

    for name, command in every.items():
        options = {flag: row for flag, row in _options(name, command).items() if row not in common}
        yield f"{'###' if ' ' in name else '##'} `hearank {name}`"
        yield _usage(name, command)
        yield from _help(name, command)
        yield table(("Option", "Meaning"), (row for row in options.values() if row not in shared.values()))
        if flags := [flag for flag, row in options.items() if row in shared.values()]:
            yield f"[Shared options](#shared-options): {as_code(flags)}."


def _family(name: str, parent: Any = main) -> Iterator[tuple[str, click.Command]]:
    command = parent.get_command(click.Context(parent), name.split()[-1])
    yield name, command
    for inner in getattr(command, "commands", ()):
        yield from _family(f"{name} {inner}", command)


def _usage(name: str, command: click.Command) -> str:
    """Its arguments and the options that it requires, if it has any."""
    context = click.Context(command)
    words = [word for one in command.params for word in one.get_usage_pieces(context)]
    required = [one for one in command.params if isinstance(one, click.Option) and one.required]
    words += [f"{one.opts[-1]} {one.make_metavar(context).removesuffix(' RANGE')}" for one in required]
    return f"Usage: `hearank {name} {' '.join(words)}`" if words else ""


def _help(name: str, command: click.Command) -> Iterator[str]:
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        if paragraph.startswith("\b"):  # click's mark for lines that must not be joined
            _, title, lines = paragraph.split("\n", 2)
            lines = textwrap.dedent(lines)
            yield f"```sh\n{lines}\n```" if title.startswith("Example") else f"{title}\n\n```text\n{lines}\n```"
        else:
            yield _marked_up(described(f"hearank {name}", paragraph))


def _options(name: str, command: click.Command) -> dict[str, Row]:
    context, rows = click.Context(command), {}
    for option in command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            meaning, _, default = described(f"hearank {name} {option.opts[-1]}", option.help).partition(" [default: ")
            default = default.removesuffix("]") or option.get_help_extra(context).get("default")
            meaning += " Required." * option.required + (f" Default: {default}." if default else "")
            meaning += f" Variable: ${option.envvar}." if option.envvar else ""
            rows[option.opts[-1]] = f"`{record[0].replace(' RANGE', '')}`", _marked_up(meaning)
    return rows


def _marked_up(text: str | None) -> str:
    """Help is written for a terminal, where flags, variables and [sections] stand bare."""
    bare = r"(`[^`]*`)|(?<![\w-])--[a-z][a-z0-9-]*|\$[A-Z_]+|\[[\w.]+\]"
    return re.sub(bare, lambda match: match[1] or f"`{match[0]}`", text or "")


# Settings


def settings() -> Iterator[str]:
    yield """\
The settings are one TOML file, named by `--config FILE` or `HEARANK_CONFIG`. Each has a default, so the file is
optional. An unknown key is an error that suggests the right one. [`configs/`](../../configs) has commented examples.

- The store is not in the file. It is `--store DIR` or `HEARANK_STORE`, and otherwise `./hearank-store`.
- A duration is text with a unit: `"90s"`, `"1h30m"`, `"7d"`. Times are UTC.
- A relative path starts from the file's own folder. Secrets come from files or the environment."""
    yield " · ".join(f"[`{name}`](#{name}{'name' * _is_named(one)})" for name, one in Settings.model_fields.items())
    yield from _sections(Settings, "")


def _sections(model: type[BaseModel], path: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        if not (section := _section_of(field)):
            continue
        inner = f"{path}.{name}{'.NAME' * _is_named(field)}".lstrip(".")
        heading = f"[[{inner}]]" if get_origin(field.annotation) in (list, tuple) else f"[{inner}]"
        yield from (f"{'###' if path else '##'} `{heading}`", _marked_up(described(inner, field.description)))
        if issubclass(model, section):
            own = [key for key in model.model_fields if key not in section.model_fields]
            yield f"Each may have any key of `[{path}]` but {as_code(own)}."
            continue
        keys = {key: one for key, one in section.model_fields.items() if not _section_of(one)}
        yield table(("Key", "Default", "Meaning"), (_setting(inner, key, one) for key, one in keys.items()))
        yield from _sections(section, inner)


def _section_of(field: FieldInfo) -> type[BaseModel] | None:
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _is_named(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is dict


def _setting(path: str, key: str, field: FieldInfo) -> Row:
    meaning = _marked_up(described(f"{path}.{key}", field.description))
    kinds = (field.annotation, *get_args(field.annotation))
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    if len(choices) > 1 and not all(f"`{choice}`" in meaning for choice in choices):
        meaning += f" One of {as_code(choices)}."
    default = "required" if field.is_required() else _as_toml(field.get_default(call_default_factory=True))
    return f"`{key}`", default, meaning


def _as_toml(value: object) -> str:
    if isinstance(value, timedelta):
        units = ("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)
        value = next(
            f"{value.total_seconds() / size:g}{unit}"
            for unit, size in units
            if size == 1 or value.total_seconds() % size == 0 < value.total_seconds()
        )
    return "" if value is None else f"`{json.dumps(to_jsonable_python(value), separators=(', ', ' = '))}`"


# Routes


def routes() -> Iterator[str]:
    api = create_app(Path(), Settings()).openapi()
    yield """\
A running server shows this page at `/docs`, with an example of each call and every key of each reply.
[Sharing the page](../how-to/sharing-the-page.md) sets one up."""
    yield api["info"]["description"]
    for tag in api["tags"]:
        yield from (f"## {tag['name'].capitalize()}", tag["description"])
        for method, path, route in routes_of(api, tag["name"]):
            name = f"{method.upper()} {path}"
            yield from (f"### `{name}`", described(name, route.get("description")))
            # The extenders' bodies are the schedulers' own formats, whose keys have no descriptions here.
            body = [key for key in body_keys(route.get("requestBody", {})) if key.description]
            for heading, keys in (("Parameter", parameters_of(route)), ("Key of the body", body)):
                yield table((heading, "Type", "Meaning"), (_key(name, key) for key in keys))


def _key(route: str, key: Key) -> Row:
    kind = key.kind.replace(" or null", "") + "; required" * key.required
    return f"`{key.name}`", kind, described(f"{key.name} of {route}", key.description)


# Metrics


def metrics() -> Iterator[str]:
    yield """\
`hearank serve` gives these gauges at `/metrics`. With no server, set `sync.textfile` to a `.prom` file in
node-exporter's textfile folder. Each `run` or `refresh` that gets as far as a list then rewrites it, so a run that
fails earlier shows only as an ageing last success. The [alerts](../how-to/alerts.md) and the dashboard work with
either."""
    for heading, group in gauges.GROUPS.items():
        rows = [
            (f"`{gauges.PREFIX}{name}`", as_code(gauge.labels), described(name, gauge.description))
            for name, gauge in group.items()
        ]
        yield from (f"## {heading}", table(("Metric", "Labels", "Meaning"), rows))


# Diagnostics


def diagnostics() -> Iterator[str]:
    yield """\
What hearank has to say beside a result is a diagnostic. It goes to standard error, and ends with its code:

```text
Warning: The list lacks 1 GPU node: gpu-17. See fleet.aliases. [sync.nodes-without-host]
```

In scripts, match the code, since the words may change in any release. An error that stops a command has no code.

`hearank doctor` shows all that is wrong now with the settings, the sources, the store and the history. `top` and the
page show the list's diagnostics, and `explain`, `place` and `top --where` leave out those about other hosts. `train`
and `models show` show the model's, which `rank` and `refresh` leave out. A command says each once. `serve` and
`refresh --every` say each at most once an hour, unless a failure returns after a recovery.

In JSON, a result has their texts under `notes`, and under `diagnostics` each one's `code`, `severity`, `subject`,
`message` and `remedy`. The severity is `info`, `warning` or `error`, and `--quiet` hides the first. The subject has
a `kind`, such as `hosts` or `source`, the first 20 `names` (in Python, all), and their `count`.

`doctor --format json` gives a row for each check, with `check`, `status` (`ok`, `warning` or `error`), `message`,
`code`, `subject`, and any `lines` to copy into a file. A check that passed has a code that ends in `.ok`."""
    for heading, group in tomllib.loads(files("hearank.core").joinpath("diagnostics.toml").read_text()).items():
        rows = [
            (f"`{code}`", described(code, one.get("means")), one.get("do", "Nothing.")) for code, one in group.items()
        ]
        yield from (f"## {heading}", table(("Code", "What it means", "What to do"), sorted(rows)))


def pages() -> dict[Path, str]:
    def page(title: str, blocks: Iterable[str]) -> str:
        notice = "<!-- Written by docs/make_reference.py. Change the code, and run that. -->"
        return "\n\n".join(filter(None, [notice, f"# {title}", *blocks])) + "\n"

    makers = commands, settings, routes, metrics, diagnostics
    return {FOLDER / f"{make.__name__}.md": page(make.__name__.capitalize(), make()) for make in makers}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)

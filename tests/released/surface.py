"""Describe hearank's public surface as plain data, and record that of release 0.1.

The release is commit 317b0c9. From the repository's root, after `tests.fixtures.make_release`:

    release=$(mktemp -d) && git archive 317b0c9 hearank | tar -x -C "$release"
    PYTHONPATH="$release:." python -P -m tests.released.surface

Run it only to describe more of the release, and never to make a test pass.
"""

import csv
import dataclasses
import inspect
import json
import re
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args, get_origin

import click
import polars as pl
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import hearank
import hearank.impact
from hearank.cli import main
from hearank.settings import Settings, load_settings
from hearank.web.app import create_app
from tests.released.recording import (
    HOST,
    INPUTS,
    LAST_LIST,
    SURFACE,
    TABLE_END,
    ask,
    require_the_release,
    runner,
    unpack,
    write_json,
)
from tests.released.stand_ins import stand_ins

RATE = "--failures-per-1000-node-days 6.5"
FIRST, LAST = "2024-12-02", "2025-01-13"
BEFORE_ANY_MODEL = "2025-01-06"  # so that training has no rival to fit again
# Each runs on its own copy of the released store.
PRINTING = (
    "import hosts {inputs}/hosts.csv",
    "import failures {inputs}/failures.csv",
    "import trace infinitehbd {inputs}/fault_trace.json",
    "import log {inputs}/kernel.log",
    "import slurm {inputs}/slurm-events.txt",
    "import health {inputs}/health.csv --higher-is riskier",
    "import list",
    "ingest --url {prometheus} --from 2025-03-07 --to 2025-03-07T02:00",
    "incidents",
    "incidents --uncounted",
    "correct list",
    f"train --ranker decayed-count --as-of {BEFORE_ANY_MODEL}",
    "models",
    "models list",
    "models show",
    f"rank --as-of {TABLE_END}",
    f"top --as-of {LAST_LIST}",
    f"top --percent 20 --changes --as-of {TABLE_END}",
    f"explain {HOST} --as-of {TABLE_END}",
    f"place --gpus 64 --max-racks 3 --as-of {TABLE_END}",
    f"backtest --rankers count,decayed-count --from {FIRST} --to {LAST} --retrain-days 365",
    f"scorecard --as-of {TABLE_END}",
    f"scorecard --missed --as-of {TABLE_END}",
    f"study concentration --from 2024-09-01 --step-days 60 --to {TABLE_END} --figure {{folder}}/figure.svg",
    f"doctor --as-of {LAST_LIST}",
    "backup {folder}/backup",
    "sync kubernetes",
    "sync slurm",
    "sync slurm --undo",
    f"sync pin {HOST} --reason why --for 1d",
    f"sync exempt {HOST} --reason why --for 1d",
    f"sync clear {HOST}",
    "sync pins",
    "sync audit --last 200y",
    "sync audit --last 200y --nodes",
    "impact tor --healthy 9h --saving 18m --rolled-back 12m --repair 20m",
    "impact tor --phases {inputs}/phases.csv",
    "impact tor --steps {inputs}/progress.csv",
    "impact tor --throughput {inputs}/progress.csv",
    f"impact tor --gpus 1024 {RATE}",
    f"impact ettr --gpus 1024 {RATE} --work 30d --cluster-gpus 4096",
    f"impact ettr --hosts gpu-[0001-0004] --as-of {TABLE_END}",
    f"impact ettr --gpus 64 --rates measured --as-of {TABLE_END}",
    f"impact replay --ranker decayed-count --from {FIRST} --to {LAST} --retrain-days 365",
    "impact sparing {inputs}/sparing.toml",
    "impact sparing {inputs}/sparing.toml --simulate",
    "impact sparing {inputs}/sparing.toml --map-mtbf 10000h --map-mttr 12h",
    "impact spare --groups 20",
    "impact spare --groups 20 --simulate --runs 1 --steps 20",
)
_STALE = ("sync kubernetes", "sync slurm")  # these judge the list by today's date, so they exit with 3

_POD = {"metadata": {"name": "job"}, "spec": {"priority": 1000}}
REQUESTS = {
    "GET /healthz": None,
    "GET /readyz": None,
    "GET /metrics": None,
    "GET /openapi.json": None,
    "GET /": None,
    "GET /v1/top?percent=10": None,
    "GET /v1/scores?offset=1&limit=100": None,
    f"GET /v1/hosts/{HOST}": None,
    "POST /v1/placement": {"gpus": 8, "candidates": [HOST, "gpu-0005", "nowhere"], "pool": None, "max_racks": 2},
    "POST /kubernetes/prioritize": {"Pod": _POD, "NodeNames": [HOST]},
    "POST /kubernetes/filter": {"Pod": _POD, "NodeNames": [HOST]},
    "POST /volcano/prioritize": {"task": {"Pod": _POD}, "nodes": [{"Name": HOST}]},
    "POST /volcano/predicate": {"task": {"Pod": _POD}, "node": {"Name": HOST}},
}


def commands(command=main, path="hearank"):
    """Each command, with its arguments and flags."""
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    named = {f"argument {place}": argument for place, argument in enumerate(arguments, 1)}
    named |= {flag: option for option in options for flag in (*option.opts, *option.secondary_opts)}
    named |= {
        flag: click.Option([flag], is_flag=True) for flag in command.context_settings.get("help_option_names", [])
    }
    required = [name for name, parameter in named.items() if parameter.required]
    found = {path: {"(required)": required} | {name: _parameter(parameter) for name, parameter in named.items()}}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            found |= commands(command.get_command(context, name), f"{path} {name}")
    return found


def _parameter(parameter):
    is_flag = getattr(parameter, "is_flag", False)
    facts = {
        "many": parameter.multiple or parameter.nargs == -1,
        "choices": list(getattr(parameter.type, "choices", [])),
        "variable": parameter.envvar,
    }
    kind = {"flag": True} if is_flag else {"default": _default(parameter)}
    return kind | {name: fact for name, fact in facts.items() if fact}


def _default(parameter):
    """Some defaults are applied after parsing, and so only the help states them. One in prose may be reworded."""
    default = parameter.to_info_dict()["default"]
    if default is None or default == ():
        stated = re.search(r"\[default: (\S+)\]", getattr(parameter, "help", None) or "")
        return stated and stated[1]
    return str(default)


def settings():
    return _section(Settings, "") | {"impact.jobs": list(load_settings().impact.jobs)}


def _section(model, prefix):
    """Each setting's default, as text so that it is compared whole, and its choices."""
    found = {}
    for name, field in model.model_fields.items():
        key, inner = prefix + name, list(_nested_types(field.annotation))
        if sections := [kind for kind in inner if inspect.isclass(kind) and issubclass(kind, BaseModel)]:
            found |= _section(sections[0], f"{key}." if field.annotation is sections[0] else f"{key}.*.")
            continue
        default = "required" if field.is_required() else field.get_default(call_default_factory=True)
        choices = [choice for kind in inner if get_origin(kind) is Literal for choice in get_args(kind)]
        found[key] = {"default": repr(to_jsonable_python(default))} | ({"choices": choices} if choices else {})
    return found


def _nested_types(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from _nested_types(argument)


def public_names():
    controller = hearank.impact.Controller(7, [0, 1, 3])  # its class does not show what its constructor sets
    return {"Controller(...)": _object(controller)} | {
        f"{module.__name__}.{name}": _class(thing) if inspect.isclass(thing) else _signature(thing)
        for module in (hearank, hearank.impact)
        for name in module.__all__
        for thing in [getattr(module, name)]
    }


def _class(kind):
    bases = [base.__name__ for base in kind.__mro__[1:-1]]
    if issubclass(kind, Exception):
        return {"bases": bases}
    return {"bases": bases, "()": _signature(kind)} | _members(kind)


def _members(kind):
    """A class's public attributes and methods, but not those that any tuple has."""
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    names = [name for name in dict.fromkeys([*fields, *dir(kind)]) if name[0] != "_" and name not in ("count", "index")]
    methods = [name for name in names if inspect.isroutine(getattr(kind, name, None))]
    attributes = {"attributes": [name for name in names if name not in methods]}
    return attributes | {f"{name}()": _signature(getattr(kind, name)) for name in methods}


def _signature(function):
    """Each parameter as `place = default`. Its place is its position, or its kind if it has none."""
    given = [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]
    found = {"(required)": []}
    for position, parameter in enumerate(given, 1):
        place = str(position) if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else parameter.kind.description
        found[parameter.name] = place
        if parameter.default is not parameter.empty:
            found[parameter.name] += f" = {parameter.default!r}"
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            found["(required)"].append(parameter.name)
    return found


def returned_objects(store):
    """What Workspace's methods return, wherever those classes live."""
    workspace = hearank.Workspace(store)
    backtest = workspace.backtest(FIRST, LAST, retrain_days=365, rankers=["decayed-count"])
    study = workspace.study("concentration", "2024-09-01", TABLE_END, step_days=60)
    risks = workspace.risk_list(TABLE_END)
    returned = {
        "incidents()": workspace.incidents(),
        "risk_list()": risks,
        "risk_list().hosts": risks.hosts,
        "top()": workspace.top(as_of=TABLE_END),
        "explain()": workspace.explain(HOST, TABLE_END),
        "backtest()": backtest,
        "backtest().table": backtest.table,
        "backtest().scores": backtest.scores,
        "backtest().comparison": backtest.comparison,
        "backtest().comparison['count']": backtest.comparison["count"],
        "backtest().comparison['count'].metrics['auc']": backtest.comparison["count"].metrics["auc"],
        "study()": study,
        "study().tables[0]": study.tables[0],
        "study().tables[0].frame()": study.tables[0].frame(),
        "train()": workspace.train(BEFORE_ANY_MODEL, ranker="count"),
        "rank()": workspace.rank(TABLE_END),
        "import_failures()": workspace.import_failures(INPUTS / "failures.csv"),
    }
    return {call: _object(value) for call, value in returned.items()}


def _object(value):
    if isinstance(value, pl.DataFrame):
        return {"columns": value.columns}
    members = _members(type(value))
    own = [name for name in getattr(value, "__dict__", {}) if name[0] != "_"]
    return members | {"attributes": list(dict.fromkeys([*members["attributes"], *own]))}


def key_paths(document):
    """The keys of each object in a JSON document, by its path."""
    found = {}
    for path, keys in _objects(document, "$"):
        found[path] = list(dict.fromkeys([*found.get(path, []), *keys]))
    return found


def _objects(value, path):
    if isinstance(value, dict):
        yield path, list(value)
        for key, item in value.items():
            yield from _objects(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _objects(item, f"{path}[]")


def _header(text):
    return next(csv.reader(text.splitlines()))


def printed(line, fresh_store):
    """A command's JSON keys and CSV header. `fresh_store` gives a new copy, in a folder of its own, at each call."""

    def output(form):
        store = fresh_store()
        with stand_ins(store.parent) as url:
            args = [word.format(inputs=INPUTS, folder=store.parent, prometheus=url) for word in shlex.split(line)]
            return runner(store)(*args, "--format", form, status=3 if line in _STALE else 0).stdout

    return {"json": key_paths(json.loads(output("json"))), "csv": _header(output("csv"))}


def published(store):
    """The files of a list that is made anew."""
    folder = store.parent / "published"
    (store.parent / "hearank.toml").write_text('lists.directory = "published"\nsync.textfile = "hearank.prom"\n')
    runner(store)("run", "--as-of", LAST_LIST, "--config", store.parent / "hearank.toml")
    return {
        "files": sorted(path.name for path in folder.iterdir()),
        "latest.json": key_paths(json.loads((folder / "latest.json").read_text())),
        "latest.csv": _header((folder / "latest.csv").read_text()),
        "textfile": _metrics((store.parent / "hearank.prom").read_text()),
    }


def _metrics(text):
    """Each metric's labels."""
    families = text_string_to_metric_families(text)
    return {family.name: sorted({name for sample in family.samples for name in sample.labels}) for family in families}


def web(store):
    """The documented routes with their parameters, and the reply of every route."""
    with TestClient(create_app(store, Settings())) as client:
        routes = {
            f"{method.upper()} {path}": _operation(operation)
            for path, methods in client.get("/openapi.json").json()["paths"].items()
            for method, operation in methods.items()
        }
        replies = {request: _reply(client.request(*request.split(), json=body)) for request, body in REQUESTS.items()}
    return {"routes": routes, "replies": replies}


def _operation(operation):
    given = operation.get("parameters", [])
    required = {"(required)": [parameter["name"] for parameter in given if parameter["required"]]}
    return required | {parameter["name"]: {"default": parameter["schema"].get("default")} for parameter in given}


def _reply(reply):
    kind = reply.headers["content-type"].partition(";")[0]
    headers = sorted(name for name in reply.headers if not name.startswith("content-"))
    found = {"status": reply.status_code, "type": kind, "headers": headers}
    if reply.url.path == "/metrics":
        return found | {"metrics": _metrics(reply.text)}
    has_own_keys = kind == "application/json" and reply.url.path != "/openapi.json"
    return found | ({"json": key_paths(reply.json())} if has_own_keys else {})


def other_files(run):
    """The sparing and policy files have no public model, so their keys and defaults are known by their effect."""
    found = {}
    for name in ("sparing.toml", "sparing-defaults.toml"):
        (found[name],) = json.loads(run("impact", "sparing", INPUTS / name, "--format", "json").stdout)["strategies"]
    run("import", "log", INPUTS / "kernel.log")
    run("import", "slurm", INPUTS / "slurm-events.txt")
    config = f"--config {shlex.quote(str(INPUTS / 'with-policy.toml'))}"
    found["policy.toml"] = {
        "failures": [f"{row['host']} {row['category']}" for row in ask(run, f"incidents {config}")],
        "others": [f"{row['xid']} {row['verdict']}" for row in ask(run, f"incidents --uncounted {config}")],
    }
    return found


def describe(scratch):
    def fresh_store():
        return unpack(Path(scratch, str(len(list(Path(scratch).iterdir())))))

    return {
        "commands": commands(),
        "settings": settings(),
        "other files": other_files(runner(Path(scratch, "empty"))),
        "names": public_names(),
        "returned": returned_objects(fresh_store()),
        "printed": {line: printed(line, fresh_store) for line in PRINTING},
        "published": published(fresh_store()),
        "web": web(fresh_store()),
    }


if __name__ == "__main__":
    require_the_release()
    with TemporaryDirectory() as folder:
        write_json(SURFACE, describe(folder))

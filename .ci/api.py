"""Fails if a crate's public API breaks between two runs of rustdoc.

Usage: api.py OLD-DIRECTORY NEW-DIRECTORY CRATE...

The directories hold rustdoc's JSON, with hidden and private items, for each crate and those that it re-exports from.
An API is a set of facts: signatures, fields, variants, and the traits that each type implements, auto traits included.
Every old fact must still hold. Types go by their public paths, so moving one between private modules changes nothing.

That is stricter than semver: a looser bound or a renamed type parameter fails too. To allow a change that breaks no
program, give `compatible-changes`, beside this file, a rule `PATTERN => REPLACEMENT` that turns the old fact into the
one that now stands for it. That must then hold instead.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Json = Any
FORMAT_VERSION = 57
# No program can depend on these.
IGNORED_TRAITS = {"core::Drop", "core::Freeze", "core::UnsafeUnpin", "core::StructuralPartialEq", "core::TrivialClone"}
PRIVATE = "<private>"


def kind_of(variant: Json) -> tuple[str, Json]:
    """The tag and the contents of one of rustdoc's enums."""
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))


def is_hidden(item: Json) -> bool:
    return item["visibility"] not in ("public", "default") or any(
        "doc(hidden)" in str(attribute) for attribute in item["attrs"]
    )


class Api:
    """All that the documented crates of one tree export."""

    def __init__(self, directory: Path, roots: Iterable[str]) -> None:
        self.crates = {path.stem: Crate(self, path) for path in directory.glob("*.json")}
        self.exports = [export for root in roots for export in self.crates[root].exports_of_root(root)]
        # By the path of each definition, the shortest public one.
        self.names: dict[tuple[str, ...], str] = {}
        for name, crate, item in sorted(self.exports, key=lambda export: (len(export[0]), export[0])):
            self.names.setdefault(crate.definition(item["id"]), name)

    def facts(self) -> set[str]:
        return {fact for name, crate, item in self.exports for fact in crate.facts(name, item)}


Export = tuple[str, "Crate", Json]


class Crate:
    def __init__(self, api: Api, path: Path) -> None:
        self.api, self.json = api, json.loads(path.read_text())
        if self.json["format_version"] != FORMAT_VERSION:
            sys.exit(f"{path} has format {self.json['format_version']}, but {__file__} reads {FORMAT_VERSION}")

    def item(self, id_: int) -> Json:
        return self.json["index"][str(id_)]

    def visible(self, ids: Iterable[int | None]) -> list[Json]:
        items = [self.item(id_) for id_ in ids if id_ is not None]
        return [item for item in items if not is_hidden(item)]

    def definition(self, id_: int) -> tuple[str, ...]:
        return tuple(self.json["paths"].get(str(id_), {}).get("path", ()))

    def exports_of_root(self, name: str) -> Iterator[Export]:
        for item in self.visible(self.item(self.json["root"])["inner"]["module"]["items"]):
            yield from self.exports(name, item)

    def exports(self, parent: str, item: Json, name: str | None = None) -> Iterator[Export]:
        kind, inner = kind_of(item["inner"])
        if kind == "use":
            crate, target = self.resolve(inner)
            if inner["is_glob"]:
                contents = kind_of(target["inner"])[1]
                for member in crate.visible(contents.get("items") or contents.get("variants", ())):
                    yield from crate.exports(parent, member)
            else:
                yield from crate.exports(parent, target, inner["name"])
            return
        path = f"{parent}::{name or item['name']}"
        yield path, self, item
        if kind == "module":
            for member in self.visible(inner["items"]):
                yield from self.exports(path, member)

    def resolve(self, use: Json) -> tuple["Crate", Json]:
        if str(use["id"]) in self.json["index"]:
            return self, self.item(use["id"])
        definition = self.definition(use["id"])
        if crate := self.api.crates.get(definition[0]):
            ids = (id_ for id_, entry in crate.json["paths"].items() if tuple(entry["path"]) == definition)
            return crate, crate.item(next(ids))
        return self, {"id": use["id"], "inner": {"foreign": use["source"]}}

    def facts(self, name: str, item: Json) -> Iterator[str]:
        kind, inner = kind_of(item["inner"])
        match kind:
            case "function":
                yield f"fn {name}{self.function(inner)}"
                if inner["header"]["is_const"]:
                    yield f"fn {name} is const"
            case "struct" | "enum":
                yield f"{kind} {name}{self.generics(inner['generics'])}"
                yield from self.members(name, item)
                yield from self.implementations(name, inner["impls"])
            case "variant":
                yield f"variant {name}"
                yield from self.members(name, item)
            case "trait":
                yield from self.trait(name, inner)
            case "struct_field":
                yield f"field {name}: {self.type(inner)}"
            case "constant" | "static" | "assoc_const":
                yield f"{kind} {name}: {self.type(inner['type'])}"
            case "type_alias" | "assoc_type":
                value = f" = {self.type(inner['type'])}" if inner["type"] else ""
                yield f"type {name}{self.generics(inner['generics'])}: {self.bounds(inner.get('bounds', ()))}{value}"
            case "module" | "macro" | "proc_macro":
                yield f"{kind} {name}"
            case "foreign":
                yield f"use {name} = {inner}"
            case _:
                sys.exit(f"{__file__} does not know {name}, which is a {kind}")

    def members(self, name: str, item: Json) -> Iterator[str]:
        """Fields or variants. If a program can list them all, then adding one breaks it."""
        inner = kind_of(item["inner"])[1]
        if "variants" in inner:
            ids, has_private = inner["variants"], inner["has_stripped_variants"]
        else:
            shape, fields = kind_of(inner["kind"])
            ids = (fields or []) if shape == "tuple" or fields is None else fields["fields"]
            has_private = None in ids or (isinstance(fields, dict) and fields["has_stripped_fields"])
        members = self.visible(ids)
        for member in members:
            yield from self.facts(f"{name}::{member['name']}", member)
        if not has_private and len(members) == len(ids) and "non_exhaustive" not in item["attrs"]:
            yield f"{name} has exactly: {', '.join(sorted(member['name'] for member in members))}"

    def trait(self, name: str, inner: Json) -> Iterator[str]:
        unsafe = "unsafe " * inner["is_unsafe"]
        supertraits = self.bounds(inner["bounds"])
        yield f"{unsafe}trait {name}{self.generics(inner['generics'])}: {supertraits}"
        if inner["is_dyn_compatible"]:
            yield f"trait {name} is dyn compatible"
        for member in self.visible(inner["items"]):
            yield from self.facts(f"{name}::{member['name']}", member)
        if PRIVATE not in supertraits:
            # It is not sealed, so programs implement it.
            required = []
            for member in map(self.item, inner["items"]):
                kind, contents = kind_of(member["inner"])
                if not contents[{"function": "has_body", "assoc_type": "type", "assoc_const": "value"}[kind]]:
                    required.append(member["name"])
            yield f"trait {name} requires exactly: {', '.join(sorted(required))}"
        yield from self.implementations(name, inner["implementations"])
        yield from self.sealed_implementors(name, inner["bounds"], set())

    def sealed_implementors(self, name: str, bounds: Iterable[Json], seen: set[int]) -> Iterator[str]:
        """The private traits behind a sealed one decide which types have it."""
        for bound in bounds:
            trait = bound.get("trait_bound", {}).get("trait")
            if not trait or trait["id"] in seen or not self.path(trait).startswith(PRIVATE):
                continue
            seen.add(trait["id"])
            inner = self.item(trait["id"])["inner"]["trait"]
            yield from self.sealed_implementors(name, inner["bounds"], seen)
            for block in map(self.item, inner["implementations"]):
                impl = block["inner"]["impl"]
                if not impl["blanket_impl"] and PRIVATE not in (target := self.type(impl["for"])):
                    sealed = name + self.arguments(impl["trait"]["args"])
                    yield f"the seal of {sealed} admits{self.generics(impl['generics'])} {target}"
                    for parameter in impl["generics"]["params"]:
                        further = parameter["kind"].get("type", {}).get("bounds", ())
                        yield from self.sealed_implementors(name, further, seen)

    def implementations(self, name: str, ids: Iterable[int]) -> Iterator[str]:
        for block in self.visible(ids):
            inner = block["inner"]["impl"]
            # A blanket implementation is listed once under its trait, and again under every type.
            if inner["is_negative"] or inner["blanket_impl"]:
                continue
            generics, target = self.generics(inner["generics"]), self.type(inner["for"])
            members = self.visible(inner["items"])
            if inner["trait"] is None:
                for member in members:
                    for fact in self.facts(f"{name}::{member['name']}", member):
                        yield f"{fact}, in impl{generics} {target}" if target != name else fact
                continue
            trait = self.path(inner["trait"])
            if trait not in IGNORED_TRAITS and PRIVATE not in trait + target:
                yield (header := f"impl{generics} {trait} for {target}")
                for member in members:
                    if "assoc_type" in member["inner"]:
                        yield from (f"{fact}, in {header}" for fact in self.facts(member["name"], member))

    def function(self, inner: Json) -> str:
        header, signature = inner["header"], inner["sig"]
        inputs = ", ".join("self: " * (name == "self") + self.type(type_) for name, type_ in signature["inputs"])
        output = f" -> {self.type(signature['output'])}" if signature["output"] else ""
        marks = " unsafe" * header["is_unsafe"] + " async" * header["is_async"]
        marks += f" extern {kind_of(header['abi'])[0]}" * (header["abi"] != "Rust")
        return f"{self.generics(inner['generics']) if 'generics' in inner else ''}({inputs}){output}{marks}"

    def generics(self, generics: Json) -> str:
        """The parameters, then all bounds in order, wherever they were written."""
        names, bounds = [], set()
        for parameter in generics["params"]:
            name, (kind, inner) = parameter["name"], kind_of(parameter["kind"])
            if kind == "lifetime":
                bounds |= {f"{name}: {other}" for other in inner["outlives"]}
            elif kind == "const":
                name = f"const {name}: {self.type(inner['type'])}"
            elif inner["is_synthetic"]:
                continue
            else:
                bounds |= {f"{name}: {self.bound(bound)}" for bound in inner["bounds"]}
                name += f" = {self.type(inner['default'])}" if inner["default"] else ""
            names.append(name)
        for kind, inner in map(kind_of, generics["where_predicates"]):
            if kind == "bound_predicate":
                bounds |= {f"{self.type(inner['type'])}: {self.bound(bound)}" for bound in inner["bounds"]}
            else:
                bounds |= {f"{inner['lifetime']}: {other}" for other in inner["outlives"]}
        where = f" where {', '.join(sorted(bounds))}" if bounds else ""
        return f"<{', '.join(names)}{where}>" if names or where else ""

    def bounds(self, bounds: Iterable[Json]) -> str:
        return " + ".join(sorted(set(map(self.bound, bounds))))

    def bound(self, bound: Json) -> str:
        kind, inner = kind_of(bound)
        if kind == "trait_bound":
            return ("?" if inner["modifier"] == "maybe" else "") + self.path(inner["trait"])
        return str(inner) if kind == "outlives" else f"use<{', '.join(kind_of(used)[1] for used in inner)}>"

    def path(self, path: Json) -> str:
        definition = self.definition(path["id"])
        if definition and definition[0] not in self.api.crates:
            # Another crate's private modules are no part of our API.
            name = f"{definition[0]}::{definition[-1]}"
        else:
            name = self.api.names.get(definition, PRIVATE)
        return name + self.arguments(path["args"])

    def arguments(self, arguments: Json) -> str:
        if arguments is None:
            return ""
        kind, inner = kind_of(arguments)
        if kind == "parenthesized":
            output = f" -> {self.type(inner['output'])}" if inner["output"] else ""
            return f"({', '.join(map(self.type, inner['inputs']))}){output}"
        words = [self.term(argument) for argument in inner["args"]]
        for constraint in inner["constraints"]:
            kind, binding = kind_of(constraint["binding"])
            value = f" = {self.term(binding)}" if kind == "equality" else f": {self.bounds(binding)}"
            words.append(constraint["name"] + value)
        return f"<{', '.join(words)}>" if words else ""

    def term(self, term: Json) -> str:
        kind, inner = kind_of(term)
        return self.type(inner) if kind == "type" else str(inner["expr"] if kind.startswith("const") else inner)

    def type(self, type_: Json) -> str:
        kind, inner = kind_of(type_)
        match kind:
            case "generic" | "primitive":
                return str(inner)
            case "resolved_path":
                return self.path(inner)
            case "borrowed_ref":
                lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
                return f"&{lifetime}{'mut ' * inner['is_mutable']}{self.type(inner['type'])}"
            case "raw_pointer":
                return f"*{'mut' if inner['is_mutable'] else 'const'} {self.type(inner['type'])}"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "tuple":
                return f"({', '.join(map(self.type, inner))},)" if inner else "()"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                traits = sorted(self.path(each["trait"]) for each in inner["traits"])
                return "dyn " + " + ".join(filter(None, [*traits, inner["lifetime"]]))
            case "function_pointer":
                return f"fn{self.function(inner)}"
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}{self.arguments(inner['args'])}"
        sys.exit(f"{__file__} does not know the type {type_}")


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    old_directory, new_directory, *roots = sys.argv[1:]
    old, new = (Api(Path(directory), roots).facts() for directory in (old_directory, new_directory))
    if not old:
        sys.exit(f"found no API in {old_directory}")
    lines = Path(__file__).with_name("compatible-changes").read_text().splitlines()
    rules = [line.split(" => ") for line in lines if line and not line.startswith("#")]
    if lost := {fact for fact in old - new if all(re.sub(rule[0], rule[1], fact) not in new for rule in rules)}:
        print("These no longer hold:", *sorted(lost), "", "These are new:", *sorted(new - old), sep="\n")
        sys.exit(f"the public API has lost {len(lost)} of its {len(old)} facts")
    print(f"the public API keeps its {len(old)} facts, and has {len(new - old)} more")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Fails if a folder of src/ imports from its own layer or a higher one, or through lib.rs."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    ["item", "sys"],
    ["qos"],
    ["protocol"],
    ["clock", "error", "formats", "http_client"],
    ["keys", "query", "store"],
    ["accounts"],
    ["transport"],
    ["runtime"],
    ["client"],
    ["archive", "delivery", "ingest", "interop", "monitor"],
    ["server"],
    ["cli"],
]
LAYER = {name: number for number, names in enumerate(LAYERS) for name in names}
# These stay pure, so that they can be tested without a network.
WITHOUT_RUSTDDS = ("transport/dds/framing/", "transport/dds/recovery/supervisor.rs")
SOURCE = Path(__file__).resolve().parent.parent / "src"


def production_code(path: Path) -> str:
    code = re.sub(
        r"^#\[cfg\(test\)\]\nmod \w+ \{.*?^\}", "", path.read_text(), flags=re.DOTALL | re.MULTILINE
    )
    return re.sub(r"^\s*//.*", "", code, flags=re.MULTILINE)


def breaches(path: Path) -> Iterator[str]:
    parts = path.relative_to(SOURCE).with_suffix("").parts
    own = parts[0]
    if own in ("lib", "main", "testing") or "tests" in parts:
        return
    if own not in LAYER:
        yield f"`{own}` has no layer; give it one in .ci/layers.py"
        return
    code = production_code(path)
    depth = len(parts) - (parts[-1] == "mod")
    for name in sorted(set(re.findall(rf"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{)", code))):
        if name not in LAYER:
            yield f"`crate::{name}` hides its folder; give the full path, one folder to a `use`"
        elif name != own and LAYER[name] >= LAYER[own]:
            yield f"`{own}` may not import `{name}`, which is not in a lower layer"
    if path.relative_to(SOURCE).as_posix().startswith(WITHOUT_RUSTDDS) and "rustdds::" in code:
        yield "it may not name rustdds"


if __name__ == "__main__":
    paths = sorted(SOURCE.rglob("*.rs"))
    found = [
        f"{path.relative_to(SOURCE.parent)}: {why}" for path in paths for why in breaches(path)
    ]
    sys.exit("\n".join(found) or None)

"""Holds `ropekit plan` against what each RoPE model type in transformers really does.

usage: compare_transformers.py ROPEKIT CACHE_FOLDER [MODEL_TYPE...]

Each type is tried with its default config, and with small ones that show its defaults and which
keys it obeys. Observations are kept in CACHE_FOLDER. Exits 1 if any plan is silently wrong.
The package versions are pinned in tests/golden/requirements.txt.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import multiprocessing
import re
import resource
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from observe_transformers import POSITIONS, Json, observe
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

SMALL: Json = {
    "hidden_size": 768,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "num_hidden_layers": 9,
    "max_position_embeddings": 4096,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
VARIANTS: dict[str, Json] = {
    "small": SMALL,
    "theta": SMALL | {"rope_theta": 12345.0},
    "partial": SMALL | {"hidden_size": 1024, "partial_rotary_factor": 0.5},
    "yarn": SMALL | {"hidden_size": 1024, "rope_scaling": YARN},
}
# In place of a default config that its own model cannot run.
DEFAULTS: dict[str, Json] = {
    "cohere_compass_text": {
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
            "full_attention": None,
        },
    }
}
# docs/configs.md gives the reasons.
DEPARTURES = {("olmo3", "theta"), ("mistral4", "yarn")}


def has_rope(config: Json) -> bool:
    return any(re.search("^rope_(parameters|theta)|^rotary_", key) for key in config)


def cases(model_type: str) -> Iterator[tuple[str, Json, Any]]:
    """Yields the variant's name, what config.json holds, and the text model's config object."""
    try:
        default = CONFIG_MAPPING[model_type](**DEFAULTS.get(model_type, {}))
        text = default.get_text_config(decoder=True)
        text = text if has_rope(text.to_dict()) else default
    except Exception:  # noqa: BLE001 - some wrappers have no default, and say so in many ways
        return
    if not has_rope(text.to_dict()):
        return
    yield "default", json.loads(default.to_json_string(use_diff=False)), text
    if text.model_type != model_type or not hasattr(default, "vocab_size"):
        return
    for name, keys in VARIANTS.items():
        config = None
        with contextlib.suppress(Exception):  # transformers rejects it
            config = type(default).from_dict(json.loads(json.dumps(keys)))
        if config is not None:
            yield name, keys | {"model_type": model_type}, config


def observe_into(config: Any, path: Path) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    try:
        seen = observe(config)
    except Exception as error:  # noqa: BLE001 - reported as "not observed"
        seen = {"failure": f"{type(error).__name__}: {error}"[:100]}
    path.write_text(json.dumps(seen))


def observe_once(config: Any, cache: Path) -> Json:
    digest = hashlib.sha256(config.to_json_string(use_diff=False).encode()).hexdigest()
    path = cache / f"{config.model_type}-{digest[:12]}.json"
    if not path.exists():
        child = multiprocessing.get_context("fork").Process(
            target=observe_into, args=(config, path)
        )
        child.start()
        child.join()
    seen: Json = json.loads(path.read_text()) if path.exists() else {"failure": "out of time"}
    return seen


def rotates_as_seen(plan: Json, seen: Json, axes: int) -> bool:
    x, pairs = seen["x"], plan["rotary_dim"] // 2
    if seen["head_dim"] not in (None, plan["head_dim"]) or (axes > 1) != bool(plan["axis"]):
        return False
    if len(x) not in (plan["head_dim"], plan["rotary_dim"]):  # some models pass only the window
        return False
    start = plan["rotary_offset"] if len(x) == plan["head_dim"] else 0
    is_half, gain = plan["pairing"] == "half", plan["attention_factor"]

    def matches(writes_halves: bool) -> bool:
        for token, y in enumerate(seen["y"]):
            want, slack = list(x), [0.0] * len(x)
            for i, frequency in enumerate(plan["inv_freq"]):
                angle = frequency * POSITIONS[plan["axis"][i] if plan["axis"] else 0][token]
                halves, neighbours = (
                    (start + i, start + i + pairs),
                    (start + 2 * i, start + 2 * i + 1),
                )
                a, b = halves if is_half else neighbours
                turned = gain * complex(x[a], x[b]) * complex(math.cos(angle), math.sin(angle))
                a, b = halves if writes_halves else neighbours
                want[a], want[b] = turned.real, turned.imag
                # The model's frequencies are float32, and up to 40 ulp off in a blended band.
                slack[a] = slack[b] = abs(turned) * (1e-6 + 1e-5 * abs(angle))
            if not all(abs(p - q) <= s for p, q, s in zip(want, y, slack, strict=True)):
                return False
        return True

    # DeepSeek regroups adjacent pairs into halves, in Q and K alike, which changes no score.
    return matches(True) or (not is_half and matches(False))


def judge(ropekit: str, path: Path, seen: Json) -> tuple[str, str]:
    """What --lenient warns of is an error by default."""
    run = subprocess.run(
        [ropekit, "plan", path, "--json", "--lenient"], capture_output=True, text=True, check=False
    )
    remark = run.stderr.replace(f"{path}: ", "").strip()
    if run.returncode != 0:
        return "refused", remark
    got = json.loads(run.stdout)
    wrong = [n for n in seen.get("layers", {}) if int(n) >= len(got["layers"])]
    checked: dict[tuple[int, str], bool] = {}
    for number, index in enumerate(got["layers"]):
        layer = seen.get("every_layer") or seen["layers"].get(str(number))
        if index is None or layer is None:
            is_right = index is None and layer is None
        else:
            key = index, str(layer)
            if key not in checked:
                checked[key] = rotates_as_seen(got["plans"][index], layer, seen["axes"])
            is_right = checked[key]
        if not is_right:
            wrong.append(number)
    if wrong:
        return (
            "refused, and wrong under --lenient" if remark else "silently wrong",
            f"layers {wrong[:6]} {remark}",
        )
    return "right under --lenient, and else refused" if remark else "right", remark


class Case(NamedTuple):
    model_type: str
    variant: str
    saved: Json
    seen: Json
    outcome: str
    remark: str


def compared_cases(ropekit: str, cache: Path, model_types: list[str]) -> Iterator[Case]:
    """Of all model types, if none is named."""
    cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    torch.set_num_threads(1)
    for model_type in model_types or sorted(CONFIG_MAPPING.keys()):
        for variant, saved, config in cases(model_type):
            seen = observe_once(config, cache)
            (cache / "config.json").write_text(json.dumps(saved))
            if "failure" in seen:
                outcome, remark = "not observed", seen["failure"]
            else:
                outcome, remark = judge(ropekit, cache / "config.json", seen)
            if outcome == "silently wrong" and (model_type, variant) in DEPARTURES:
                outcome = "different on purpose"
            if outcome == "right" and "every_layer" in seen:
                outcome = "right in its rotation, with layers not observed"
            yield Case(model_type, variant, saved, seen, outcome, remark)


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    counts: dict[str, Counter[str]] = {name: Counter() for name in ("default", *VARIANTS)}
    for case in compared_cases(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]):
        counts[case.variant][case.outcome] += 1
        if not case.outcome.startswith("right") or case.remark:
            remark = " ".join(case.remark.split())[:160]
            print(f"{case.model_type} ({case.variant}): {case.outcome}: {remark}", flush=True)
    for variant, outcomes in counts.items():
        print(f"{variant}:", ", ".join(f"{n} {outcome}" for outcome, n in outcomes.most_common()))
    return int(any(outcomes["silently wrong"] for outcomes in counts.values()))


if __name__ == "__main__":
    sys.exit(main())

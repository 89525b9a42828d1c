"""Policy files of version 1, and ONNX exports of the same age."""

from typing import Any

from flipsafe.state import Arrays, nest, unnest


def upgrade(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    description, arrays = _policy(header["policy"], arrays)
    return header | {"version": 2, "variant": {}, "kwargs": {}, "max_episode_cost": None, "policy": description}, arrays


def export_facts(facts: dict[str, Any]) -> dict[str, Any]:
    """Early exports name no variant, back end or repeat. They hold their own actions, so a repeat of 1 serves."""
    return {"variant": {}, "backend": "native", "repeat": 1} | facts


def _policy(description: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    if description["kind"] == "neural":
        network, arrays = _network(arrays)
        return description | {"squash": False, "network": network}, arrays
    if description["kind"] == "shielded":
        inner, own = _policy(description["policy"], unnest("policy", arrays))
        network, barrier = _network(unnest("barrier", arrays))
        added = {"unit": 1.0, "network": network, "policy": inner}
        return description | added, nest("policy", own) | nest("barrier", barrier)
    members = []
    renamed: Arrays = {}
    for index, member in enumerate(description["members"]):
        inner, own = _policy(member, unnest(f"member{index}", arrays))
        members.append(inner)
        renamed |= nest(f"member{index}", own)
    return description | {"members": members}, renamed


def _network(arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Version 1 had only ReLU layers x @ weight0 + bias0, and called the action set a menu."""
    weights = [arrays[f"weight{index}"] for index in range(sum(key.startswith("weight") for key in arrays))]
    renamed = {
        key.replace("menu", "action_set"): x for key, x in arrays.items() if not key.startswith(("weight", "bias"))
    }
    for index, weight in enumerate(weights):
        layer = "head" if index == len(weights) - 1 else f"body.layers.{index}"
        renamed |= nest(f"network.{layer}", {"weight": weight.T, "bias": arrays[f"bias{index}"]})
    inputs, *hidden = map(len, weights)
    sizes = {"inputs": inputs, "shape": [inputs], "hidden": hidden, "outputs": weights[-1].shape[1]}
    return {"model": {"name": "mlp", "activation": "relu", "layer_norm": False}, **sizes}, renamed

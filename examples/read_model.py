"""Predicts from a model file using only h5py and numpy. docs/files.md describes the layout."""

from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def scale_features(x: Array, ranges: Array, max_magnitude: float | Array = 1e7) -> Array:
    low, high = ranges.T
    return np.asarray(
        np.clip((2 * x - low - high) / np.where(high > low, high - low, np.inf), -max_magnitude, max_magnitude)
    )


def predict_mlr(group_model: dict[str, Array], x: Array) -> float:
    return float(
        scale_features(x, group_model["ranges"]) @ group_model["coefficients"][:-1] + group_model["coefficients"][-1]
    )


def predict_grnn(group_model: dict[str, Array], x: Array) -> float:
    spreads = group_model.get("spreads", group_model["settings"])
    query = scale_features(x, group_model["ranges"], 1e4 * spreads / spreads.min())
    squared_distances = np.square(
        (scale_features(group_model["patterns"], group_model["ranges"]) - query) / spreads
    ).sum(axis=1)
    weights = np.exp((squared_distances.min() - squared_distances) / 2)
    return float(weights @ group_model["targets"] / weights.sum())


def predict_bpnn(group_model: dict[str, Array], x: Array) -> float:
    *inputs, biases, outputs = group_model["weights"][:-1].reshape(len(x) + 2, -1)
    output = (
        np.tanh(scale_features(x, group_model["ranges"]) @ np.array(inputs) + biases) @ outputs
        + group_model["weights"][-1]
    )
    low, high = group_model["target_range"]
    return float(low + (output + 1) / 2 * (high - low))


def find_leaf_values(group_model: dict[str, Array], x: Array) -> list[float]:
    leaves = []
    x = x.astype(group_model["values"].dtype)
    for root in group_model["tree_starts"][:-1]:
        node = root
        while link := group_model["links"][node]:
            node = root + (link >> 6) + (x[link & 63] > group_model["values"][node])
        leaves.append(float(group_model["values"][node]))
    return leaves


def predict_forest(group_model: dict[str, Array], x: Array) -> float:
    return float(group_model["base"][0] + np.mean(find_leaf_values(group_model, x)))


def predict_boosted_trees(group_model: dict[str, Array], x: Array) -> float:
    return float(group_model["base"][0] + np.sum(find_leaf_values(group_model, x)))


REGRESSORS = {
    "mlr": predict_mlr,
    "grnn": predict_grnn,
    "agrnn": predict_grnn,
    "bpnn": predict_bpnn,
    "rf": predict_forest,
    "et": predict_forest,
    "gbt": predict_boosted_trees,
}


def predict_blend(group_model: dict[str, Any], x: Array) -> float:
    baseline, weight = group_model["baseline"]
    total = group_model["intercept"][0] + weight * x[int(baseline)]
    for member_index, name in enumerate(group_model["regressors"]):
        member = group_model["members"][str(member_index)]
        inputs, rates, phases = member["axes"].T
        member_inputs = x[inputs.astype(int)]
        features = np.where(rates == 0, member_inputs, np.sin(rates * member_inputs + phases))
        total += group_model["member_weights"][member_index] * REGRESSORS[name.decode()](member, features)
    return float(total)


def read_group(group: h5py.Group) -> dict[str, Any]:
    return {name: read_group(item) if isinstance(item, h5py.Group) else item[()] for name, item in group.items()}


def read_group_model(file: h5py.File, group_index: int) -> dict[str, Any]:
    """Returns the arrays of one group's model, including those that a file with many groups stores in `packed`."""
    group_model = read_group(file[f"parts/{group_index}"]) if f"parts/{group_index}" in file else {}
    if "packed" not in file:
        return group_model
    index, paths = file["packed/index"][()], file["packed/paths"].asstr()[()]
    for row in np.flatnonzero(index[:, 0] == group_index):
        _, path, pool, value_count, width = index[row]
        offset = index[:row, 3][index[:row, 2] == pool].sum()
        values = file["packed"][("float64", "float32", "int32", "int64", "text")[pool]][offset : offset + value_count]
        root, _, *groups, name = paths[path].split("/")
        if root == "parts":
            parent = group_model
            for group in groups:
                parent = parent.setdefault(group, {})
            parent[name] = values.reshape(-1, width) if width else values
    return group_model


def get_accepted_ranges(file: h5py.File, group_model: dict[str, Any]) -> tuple[Array, Array]:
    """Returns each feature's minimum and maximum value for which `group_model` predicts."""
    low, high = group_model["ranges"].T
    margin = np.where((file["is_coordinate"][()] == 0) & (high > low), 10 * (high - low), np.inf)
    limits = file["limits"][()]
    return np.maximum(limits[:, 0], low - margin), np.minimum(limits[:, 1], high + margin)


def predict(path: str, rows: Array, group: str = "all") -> list[float]:
    """Predicts `rows`, whose columns are the model's features. `group` selects one model of a grouped file."""
    with h5py.File(path) as file:
        group_index = list(file["groups"].asstr()).index(group)
        group_model = read_group_model(file, group_index)
        regressor = predict_blend if "regressors" in group_model else REGRESSORS[file.attrs["regressor"].decode()]
        longitude_starts = file["longitude_starts"][()]
        is_valid, minimum = np.isfinite(rows), -np.inf
        if file.attrs["tropofit_model_format"] >= 3:
            low, high = get_accepted_ranges(file, group_model)
            is_valid &= (rows >= low) & (rows <= high)
            minimum = file["target_minimum"][0]
    rows = np.where(
        (rows < longitude_starts) | (rows >= longitude_starts + 360),
        (rows - longitude_starts) % 360 + longitude_starts,
        rows,
    )
    return [
        max(regressor(group_model, x), minimum) if valid.all() else np.nan
        for x, valid in zip(rows, is_valid, strict=True)
    ]

"""Loads the three public tables of data/README.md with common column names."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import pandas as pd
from harness import Array


@dataclass
class RealTable:
    name: str
    frame: pd.DataFrame
    outlier_threshold: int

    @property
    def features(self) -> list[str]:
        return [name for name in self.frame.columns if name not in ("target", "time", "station")]

    def make_options(self) -> list[object]:
        return [
            "--features",
            ",".join(self.features),
            "--target",
            "target",
            "--baseline",
            "baseline",
            "--outliers",
            self.outlier_threshold,
        ]

    def write(self, path: Path, rows: Array | None = None) -> Path:
        with h5py.File(path, "w") as file:
            for name, values in (self.frame if rows is None else self.frame[rows]).items():
                file[name] = values.to_numpy(dtype=float)
            file["time"].attrs["units"] = "seconds since 1970-01-01"
        return path


def _read_matching_csv(directory: Path, pattern: str) -> pd.DataFrame:
    paths = sorted(directory.glob(pattern))
    if len(paths) != 1:
        raise SystemExit(f"{directory} must contain exactly one file named {pattern}")
    return pd.read_csv(paths[0])


def _convert_station_table(frame: pd.DataFrame, baseline: str, target: str) -> pd.DataFrame:
    times = pd.to_datetime(frame["time"], utc=True)
    return frame[["lat", "lon"]].assign(
        height=frame["height_m"],
        doy=times.dt.day_of_year + (times - times.dt.normalize()) / pd.Timedelta(days=1),
        baseline=frame[baseline],
        target=frame[target],
        time=(times - pd.Timestamp(0, tz="UTC")).dt.total_seconds(),
        station=frame["station"].factorize()[0],
    )


def _convert_terra_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Converts water vapour from cm to mm. `diffcwv` is derived from the target, so it is never a feature."""
    feature_names = [
        "AOT_Uncertainty",
        "elev",
        "aod",
        "RelAZ",
        "DevAll_P1km",
        "dist_water_km",
        "forestProp_1km",
        "dayint",
    ]
    return frame[feature_names].assign(
        baseline=10 * frame["Column_WV"],
        target=10 * (frame["Column_WV"] - frame["diffcwv"]),
        time=86400 * frame["dayint"],
        station=frame["elev"].factorize()[0],
    )


def read_tables(directory: Path) -> list[RealTable]:
    gmao, terra, aeronet = (
        _read_matching_csv(directory, name) for name in ("gmao*.csv*", "*terra*.csv*", "aeronet_vs_gps_pwv*")
    )
    return [
        RealTable("GMAO", _convert_station_table(gmao, "model_zwd_mm", "gnss_zwd_mm").dropna(), 3),
        RealTable("Terra", _convert_terra_table(terra).dropna(), 0),
        RealTable("AERONET", _convert_station_table(aeronet, "aeronet_pwv_mm", "gnss_pwv_mm").dropna(), 0),
    ]

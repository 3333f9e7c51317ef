import enum
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._tables import Frame

version: str

class Error(RuntimeError): ...
class InputError(Error, ValueError): ...

class Kind(enum.Enum):
    NUMBER = 0
    TIME = 1
    TEXT = 2

class Options:
    features: list[str]
    target: str
    def set(self, name: str, text: str, /) -> None: ...
    def read_config(self, path: str | PathLike[str], /) -> None: ...

class Model:
    regressor: str
    features: list[str]
    units: list[str]
    target: str
    target_units: str
    group_by: str
    @staticmethod
    def load(path: str | PathLike[str], /) -> Model: ...
    def save(self, path: str | PathLike[str], /) -> None: ...
    def export(self, path: str | PathLike[str], /) -> None: ...
    def describe(self) -> str: ...
    def predict_table(self, table: str | Frame, options: Options, verbose: bool, /) -> list[NDArray[np.float64]]: ...
    def predict_matrix(self, matrix: NDArray[Any], options: Options, verbose: bool, /) -> list[NDArray[np.float64]]: ...

def sweep(
    table: str | Frame, options: Options, output: str | PathLike[str] | None, overwrite: bool, verbose: bool
) -> dict[str, Any]: ...
def train(table: str | Frame, options: Options, verbose: bool, /) -> Model: ...
def exported_files(path: str | PathLike[str], /) -> list[Path]: ...
def check_output_file(path: str | PathLike[str], overwrite: bool, /) -> None: ...

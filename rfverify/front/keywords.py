"""The keyword arguments that the API's functions share. Their docstrings are the command line's help too."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict

from rfverify.common.options import Mode, Shape

Names = str | Sequence[str]
"""A list, or one text with commas."""
PathLike = str | os.PathLike[str]


class Reading(TypedDict, total=False):
    mode: Mode | None
    """A node table's mode; `vote` also turns a soft vote into a hard one."""
    class_count: int | None
    """A node table's number of classes."""
    scaler: object
    """A fitted scaler or pipeline that was saved apart from the model, to fold into its thresholds."""
    input_type: str | None
    """The type of the arrays that you feed the model: float64 (default) or float32. Scalers round in it."""
    rounds: str | int | None
    """The boosting rounds that you predict with, after early stopping: best, all or a count."""
    missing_value: float | None
    """XGBoost's `missing=`, which its files leave out; 0 if it was fitted on a sparse matrix."""
    categories: object
    """For a model that lost its categories: their columns' names, a JSON file of them, or CatBoost's training table."""
    as_base_class: bool
    """Read a subclass that overrides prediction as the class under it."""
    trust_pickle: bool
    """Read pickle and joblib files, which can run code."""
    encoding: str | None
    """The encoding of text files, if it is not UTF-8, UTF-16 or cp1252."""


class Sampling(Reading, total=False):
    columns: Names
    """The features' columns in the model's order, by name or from 1."""
    drop_columns: Names
    """Columns that are not features, such as the label."""
    table: str | None
    """The sheet or variable that holds the samples."""


class Numbers(TypedDict, total=False):
    numbers: Names
    """At most one format for software, by default "float64", and one for hardware, by default "q16.16"."""


class Leaves(Numbers, total=False):
    leaf_bits: int | None
    """The bits of a leaf in an integer format, by default 16."""


class Code(Leaves, total=False):
    name: str
    """The name of the files and entry points, by default `forest`."""
    vote_layout: str
    """Write the nested ifs once for each tree (default), or for each tree and class. Both give the same bits."""
    shape: Shape
    """The form of the code: nested ifs (default), the smallest or the fastest. All give the same bits."""
    dialect: str
    """Structured Text as a file to import: plcopen, codesys or scl."""
    package: str
    """The package of Java code."""
    result: str
    """With `class`, a core gives only the class, as a plain index."""
    sideband: str
    """What a clocked core carries along with each sample: tlast, tuser=BITS or tlast,tuser=BITS."""


class Changes(TypedDict, total=False):
    max_changed: int | str | None
    """How many of your samples may get another answer than your model gives: 0 (default), 3, 0.5%..."""


class Working(TypedDict, total=False):
    jobs: int | None
    """Builds side by side, by default one for each core."""
    timeout: float | None
    """Seconds for each tool. By default 120, and more for large builds."""
    out: PathLike
    """Where failures are saved, by default rfverify-out."""
    progress: Callable[[int, int], None]
    """Called with the work done so far and the work in all."""
    status: Callable[[str], None]
    """Called with a few words on each long step."""


class Running(Working, total=False):
    runners: Names
    """The toolchains or chips to use in place of the default ones. `rfverify doctor` lists them."""
    flags: Mapping[str, str | Sequence[str]] | None
    """Your compiler flags, such as {"cflags": "-O2"}."""
    seed: int
    """Picks the random samples. By default 0."""


class Predict(Sampling, Leaves): ...


class Emit(Sampling, Code, Changes): ...


class Verify(Sampling, Code, Changes, Running, total=False):
    expected: object
    """The samples' columns with the answers that you recorded from the model. Python also takes an array."""


class Compile(Sampling, Running): ...


class Mutate(Sampling, Code, Running): ...


class Prove(Reading, Code, Running): ...


class Quantize(Sampling, Code, Changes, Running, total=False):
    codes: Literal["steps", "ranks"]
    """Try only even steps, as an ADC gives, or only ranks among the thresholds."""
    scales: object
    """Your own steps: a table with the columns feature, step and offset, and perhaps lowest, highest and missing."""
    exact: bool
    """Only forms that keep the answer for every input. Without samples, that is the default."""
    missing: bool
    """Give NaN the model's answer, the default. Or promise that only features with NaN in your samples are ever NaN."""
    flash: int
    """The most bytes that the encoder and predict may take on the runner's chip."""


class Audit(Sampling, Numbers, Changes, Running, total=False):
    name: str  # Of a binary's entry points.

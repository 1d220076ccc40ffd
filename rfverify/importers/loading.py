"""Turn whatever a user has (a file, a fitted estimator or arrays) into a checked forest."""

import copy
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfverify.common.errors import InputError
from rfverify.common.options import INPUT_TYPES, MODES
from rfverify.common.reading import reading
from rfverify.importers.files.saved_objects import Saved, holds_object, load_object
from rfverify.importers.folding import fold_input_cast
from rfverify.importers.imported import Imported, Parts
from rfverify.importers.libraries.library_files import read_library_file
from rfverify.importers.libraries.tuiml_models import without_envelope
from rfverify.importers.library_names import library_and_release
from rfverify.importers.own_answers import OwnAnswers
from rfverify.importers.readings import with_readings
from rfverify.importers.stated import Stated, checked
from rfverify.model.forest import FIELDS, Forest
from rfverify.model.forest_file import read_fields

if TYPE_CHECKING:
    from rfverify.importers.pipelines.preprocessing import Preprocessing

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Model:
    forest: Forest
    notes: tuple[str, ...] = ()
    """Things to tell the user."""
    own_answers: OwnAnswers | None = field(default=None, repr=False)
    """The library's own predictions, where it is installed in the release that fitted the model."""
    estimator: Any = field(default=None, repr=False)
    """The library's fitted model, without its scalers, if the model came as one."""
    scalers: tuple[Any, ...] = field(default=(), repr=False)
    """The scalers and other steps that were folded into the forest, in the order in which an input passes them."""
    input_type: str = "float64"
    """The type of the arrays that the library is fed. Scalers compute in it, so it is part of the model."""
    soft_forest: Forest | None = field(default=None, repr=False)
    """The forest that `--mode vote` made a hard vote of, if it did."""
    preprocessing: "Preprocessing | None" = field(default=None, repr=False)
    """Runs those steps on the forest's rows."""
    library: str = ""
    absent_is_missing: bool = False
    """Whether the library reads an entry that a sparse matrix leaves out as missing, not as 0."""
    thresholds_follow_data: bool = False
    """Whether a library put each threshold on a training value, or midway between two."""
    gaps_in_training: tuple[int, ...] | None = None
    """Where nothing says which value stood for a missing one: the features that are known to have had some."""

    @property
    def given(self) -> Forest:
        """The forest that answers as the user's model does."""
        return self.soft_forest or self.forest


def load_model(
    source: object,
    *,
    mode: str | None = None,
    class_count: int | None = None,
    scaler: object = None,
    trust_pickle: bool = False,
    encoding: str | None = None,
    input_type: str | None = None,
    rounds: str | int | None = None,
    missing_value: float | None = None,
    categories: object = None,
    as_base_class: bool = False,
) -> Model:
    """Read a forest, a mapping of its fields, a fitted estimator, or the path of a file with one of them.

    A pipeline's steps, and any given apart as `scaler`, are folded in as they act on `input_type`. That is
    float64 unless the pipeline shows otherwise.
    """
    if mode is not None and mode not in MODES:
        raise InputError(f"unknown mode {mode!r}: use {', '.join(MODES)}")
    if input_type not in (None, *INPUT_TYPES):
        raise InputError(f"unknown input type {input_type!r}: use {' or '.join(INPUT_TYPES)}")
    stated, rounds_inputs = checked(rounds, missing_value, categories), input_type == "float32"
    separate, scaler_versions = ([], {}) if scaler is None else _load_scalers(scaler, trust_pickle)
    path = _path(source)
    with reading(path) if path else nullcontext():
        if path is None:
            saved = Saved(source)
        elif holds_object(path):
            saved = load_object(path, trust_pickle=trust_pickle)
        else:
            saved = Saved(_read_table(path, mode, class_count, encoding, stated))
        content = without_envelope(saved.content)
        parts = Parts(content)
        if not isinstance(content, Imported | Forest | Mapping):
            from rfverify.importers.libraries.sklearn_parts import take_apart

            content = copy.deepcopy(content) if stated.changes_predictions else content
            parts = take_apart(content, as_base_class=as_base_class)
        imported = _import(Saved(parts.last, saved.versions), mode, class_count, stated)
        library = imported.library or library_and_release(parts.last, sorted(set(saved.versions.values())))
        if stated.changes_predictions and not library.startswith("XGBoost"):
            raise InputError(
                f"{'--rounds' if stated.rounds else '--missing-value'} is only for XGBoost's models"
            )
        given, notes, preprocessing = imported.forest, [*imported.notes, *parts.notes], None
        if parts.threshold_wrapper is not None:
            from rfverify.importers.pipelines.thresholds import with_cutoff

            given = with_cutoff(imported, parts)
        if swapped := given.class_labels != imported.forest.class_labels:
            notes.append(f"the threshold is on the first class, so the code has them as {given.class_labels}")
        if scalers := [*separate, *parts.steps]:
            given, preprocessing = _folded(given, scalers, imported, input_type, parts)
            input_type = preprocessing.input_type
            kinds = ", ".join(type(each).__name__ for each in scalers)
            notes.append(
                f"folded into the thresholds: {kinds}, as fed {input_type}; the forest takes raw inputs"
            )
            if separate and parts.steps:
                notes.append("the model has a scaler of its own too; the separate scaler is applied first")
        input_type = input_type or "float64"
        if parts.feature_names is not None:
            given = given.replace(feature_names=parts.feature_names)
        if input_type == "float32":
            given = fold_input_cast(given)
        follow_data = imported.thresholds_follow_data and not (
            preprocessing and preprocessing.moves_thresholds_off_data
        )
        if library or preprocessing:  # A forest file stays as it was stored.
            given = with_readings(given, go_right=imported.readings_go_right, follow_data=follow_data)
        forest = _in_mode(given, mode, class_count)

    if versions := sorted({*saved.versions.values(), *scaler_versions.values()}):
        notes.append(
            f"saved by scikit-learn {' and '.join(versions)}, which is not the installed version, "
            "so its own predictions are not compared"
        )
        if scalers and input_type == "float32":
            notes.append("releases differ in how they scale float32 inputs; the installed one was followed")
    if soft := None if forest.aggregation == given.aggregation else given:
        notes.append("the hard vote can differ from the model's own answer, which averages probabilities")
    own_answers = None
    if imported.predict and not versions:
        whole = None if content is parts.last else content
        own_answers = OwnAnswers(imported, input_type, separate, parts.steps, whole, swapped, rounds_inputs)
    return Model(
        forest,
        tuple(notes),
        own_answers,
        imported.estimator,
        tuple(scalers),
        input_type,
        soft,
        preprocessing,
        library,
        imported.absent_is_missing,
        follow_data,
        None if preprocessing else imported.gaps_in_training,
    )


def _folded(
    forest: Forest, steps: list[Any], imported: Imported, input_type: str | None, parts: Parts
) -> tuple[Forest, "Preprocessing"]:
    from rfverify.importers.pipelines.input_types import was_fed_float32
    from rfverify.importers.pipelines.preprocessing import Preprocessing
    from rfverify.importers.pipelines.splits import fold_steps
    from rfverify.importers.pipelines.tracing import CannotFold

    try:
        preprocessing = Preprocessing(steps, imported, input_type or "float64")
    except CannotFold as error:
        if parts.threshold_wrapper is not None:  # The estimator alone would name other classes.
            raise
        gaps = (
            ", with NaN for each entry that a sparse matrix leaves out" if imported.absent_is_missing else ""
        )
        raise InputError(
            f"{error}, or give the last step alone (pipeline[-1]) and feed that code what the others make{gaps}"
        ) from None
    folded = fold_steps(
        imported.for_sparse_rows(forest) if preprocessing.is_sparse else forest, preprocessing
    )
    if input_type is None and was_fed_float32(forest, folded, preprocessing, steps):
        return _folded(forest, steps, imported, "float32", parts)
    return folded, preprocessing


def _path(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None


def _load_scalers(source: object, trust_pickle: bool) -> tuple[list[Any], dict[str, str]]:
    from rfverify.importers.libraries.sklearn_parts import steps_of

    if (path := _path(source)) is None:
        return steps_of(source), {}
    with reading(path):
        if not holds_object(path):
            raise InputError("a scaler must be a .skops, .pkl or .joblib file")
        saved = load_object(path, trust_pickle=trust_pickle)
        if not (scalers := steps_of(without_envelope(saved.content))):
            raise InputError("it holds no scaler")
        return scalers, saved.versions


def _read_table(
    path: Path, mode: str | None, class_count: int | None, encoding: str | None, stated: Stated
) -> Imported:
    if imported := read_library_file(path, encoding, stated):
        return imported
    if path.suffix.lower() == ".json":
        fields, unknown = read_fields(path, encoding)
        notes = (f"ignored the fields {', '.join(map(repr, unknown))}",) if unknown else ()
        return Imported(_from_fields(fields, mode, class_count), notes=notes)
    if path.suffix.lower() in _TABLE_SUFFIXES:
        from rfverify.importers.files.node_table import read_node_table

        return read_node_table(path, mode, class_count, encoding)
    raise InputError(
        "the name does not say what kind of model this is: use .json (a forest file), .csv (a node table), "
        ".skops, .pkl or .joblib, or give the file that XGBoost's or LightGBM's save_model writes"
    )


def _from_fields(fields: Mapping[str, Any], mode: str | None, class_count: int | None) -> Forest:
    given = {name: value for name, value in fields.items() if value is not None}
    return Forest(**{"aggregation": mode, "class_count": class_count} | given)


def _import(saved: Saved, mode: str | None, class_count: int | None, stated: Stated) -> Imported:
    content = saved.content
    if isinstance(content, Imported):
        return content
    if isinstance(content, Forest):
        return Imported(content)
    if isinstance(content, Mapping):
        if unknown := [name for name in content if name not in FIELDS]:
            raise InputError(
                f"a forest has no field {unknown[0]!r}: give the fitted model itself, "
                f"or a mapping with the fields {', '.join(FIELDS)}"
            )
        return Imported(_from_fields(content, mode, class_count))
    from rfverify.importers.libraries.registry import import_estimator

    return import_estimator(content, saved.versions, stated)


def _in_mode(forest: Forest, mode: str | None, class_count: int | None) -> Forest:
    if forest.class_count and class_count not in (None, forest.class_count):
        raise InputError(f"the model has {forest.class_count} classes, not {class_count}")
    if mode in (None, forest.aggregation):
        return forest
    if (forest.aggregation, mode) != ("soft_vote", "vote"):
        raise InputError(f"the model's mode is {forest.aggregation}, and it cannot be read as {mode}")
    if forest.cutoff is not None:
        raise InputError("the model's threshold is on a probability, so it cannot be read as vote")
    return forest.replace(aggregation=mode, leaf_value=forest.leaf_probabilities.argmax(axis=1))

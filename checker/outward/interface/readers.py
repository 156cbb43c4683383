"""The readers of users' files and options."""

from outward.formats.labelled_images import LabelledImages, Part, as_model_inputs, model_for, read_labelled_images
from outward.formats.model_files import ModelFiles, Models, named_paths
from outward.formats.npz import read_arrays
from outward.formats.onnx_file import OnnxFile, read_model
from outward.formats.options import Number, Options, exact, names
from outward.formats.sample_tables import as_numbers, find
from outward.formats.samples import targets
from outward.formats.system_file import listed_controls, nested_sampled, read_system
from outward.formats.tables import NUMBER, Row, columns_headed, heading, read_table, unit
from outward.formats.vnnlib import VERSIONS, read_query, read_variables
from outward.formats.vnnlib_variables import INTEGER_TYPES

__all__ = [
    "INTEGER_TYPES",
    "NUMBER",
    "VERSIONS",
    "LabelledImages",
    "ModelFiles",
    "Models",
    "Number",
    "OnnxFile",
    "Options",
    "Part",
    "Row",
    "as_model_inputs",
    "as_numbers",
    "columns_headed",
    "exact",
    "find",
    "heading",
    "listed_controls",
    "model_for",
    "named_paths",
    "names",
    "nested_sampled",
    "read_arrays",
    "read_labelled_images",
    "read_model",
    "read_query",
    "read_system",
    "read_table",
    "read_variables",
    "targets",
    "unit",
]

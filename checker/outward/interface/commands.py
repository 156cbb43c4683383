"""Errors, reports, exact numbers, time limits, workers and the terminal. Importing them does not load numpy."""

from outward.deadline import OutOfTime, raise_if_late, time_limit
from outward.errors import InputError, at, require
from outward.files import MAX_BYTES, PathLike, read_bytes, read_text
from outward.kernel.graph.numbers import DECIMAL, MAX_DIGITS, NUMBER, parse_number
from outward.layout import ANSWERS, label, lines_of, plain, printable, sentences, span_in_words
from outward.report import Report
from outward.tools.cli import add_demands, cores, given_demands, prepare_process
from outward.tools.console import exit_status, show, ticking
from outward.tools.question_flags import OF_SAMPLES, add_question_flags
from outward.tools.workers import dask_cluster, process_pool, result_of, sent_once, submit

__all__ = [
    "ANSWERS",
    "DECIMAL",
    "MAX_BYTES",
    "MAX_DIGITS",
    "NUMBER",
    "OF_SAMPLES",
    "InputError",
    "OutOfTime",
    "PathLike",
    "Report",
    "add_demands",
    "add_question_flags",
    "at",
    "cores",
    "dask_cluster",
    "exit_status",
    "given_demands",
    "label",
    "lines_of",
    "parse_number",
    "plain",
    "prepare_process",
    "printable",
    "process_pool",
    "raise_if_late",
    "read_bytes",
    "read_text",
    "require",
    "result_of",
    "sent_once",
    "sentences",
    "show",
    "span_in_words",
    "submit",
    "ticking",
    "time_limit",
]

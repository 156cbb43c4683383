"""A range, an agreement or a monotonicity in the user's own terms, and not as the property that it stands for."""

from collections.abc import Iterator
from fractions import Fraction

from outward import Report
from outward.interface.certificates import exactly
from outward.interface.commands import label, plain
from outward.interface.graphs import Array, float_below
from outward.interface.networks import Agreement, Monotone, OutputRange, Question
from outward_trainer.reports.content import Formulas, Section, Statement, Table, gauge, listed
from outward_trainer.reports.typesetting import typeset

TOPICS = {
    "range": "range of a network's outputs",
    "agreement": "comparison of two networks",
    "monotone": "monotonicity claim about a network",
}


def input_name(question: Question | None, number: int) -> str:
    """A question that runs a model twice has each input twice."""
    if question is None or number >= 2 * len(question.sides.lower):
        return f"X_{number}"
    run, place = divmod(number, len(question.sides.lower))
    raised = isinstance(question, Monotone) and place == question.feature
    return question.sides.name(place) + f", {('before', 'after')[run]}" * raised


def bounds_section(question: OutputRange, report: Report) -> Section:
    reached, rows = report.details.get("reached", {}), []
    for k, ends in enumerate(zip(question.lower, question.upper, strict=True)):
        row: list[object] = [name := f"Y_{k}", plain(list(map(exactly, ends)))]
        if reached:
            whole, seen = [float_below(end) for end in ends], [float(end) for end in reached[name]]
            row += [plain(reached[name]), gauge(whole, kept=whole, starts=seen)]
        rows.append(row)
    head = ["output=", f"{label('bounds')}#", *[f"{label('reached')}#", "~"] * bool(reached)]
    if not report:
        return Section("The bounds claimed", tables=[Table("These are not proved", head, rows)])
    text, note, tables = "On the whole box, each output stays within its bounds.", "", []
    if reached and question.witnesses is not None:
        text += " It comes down to the first of the values reached and up to the second, so no bound can pass those."
        note = "Each true extreme lies in a pale end of its bar, between the bound and the value reached."
        points = (
            (f"Y_{k} is {how}", listed(point, 24))
            for k, pair in enumerate(question.witnesses)
            for how, point in zip(("low", "high"), pair, strict=True)
        )
        tables.append(Table("The inputs that reach those values", ["where", "input="], points, folded=True))
    return Section("The answers", text, tables=[Table("Each output", head, rows, note, folded=False), *tables])


def question_section(question: Question, proved: bool) -> Section:
    sides = question.sides
    ends = enumerate(zip(sides.lower, sides.upper, strict=True))
    box = ((i, sides.name(i), exactly(lo), exactly(hi)) for i, (lo, hi) in ends)
    title = f"For every input x in the box, {'it is proved' if proved else 'it is claimed, not proved,'} that"
    formulas = [Formulas(title, [Statement(typeset(formula), meaning) for formula, meaning in _lines(question)])]
    tables = [Table("The box", ["input#", "name", "from#", "to#"], box)]
    return Section("The claim in formulas", formulas=formulas, tables=tables)


def _lines(question: Question) -> Iterator[tuple[str, str]]:
    """Each formula, and what it means."""
    if isinstance(question, OutputRange):
        yield '"lower"↓k <= N(x)↓k <= "upper"↓k', "Each output k of the network N stays within its two bounds."
    elif isinstance(question, Monotone):
        i, k = question.feature, question.output
        relation, sign = (">=", "-") if question.increasing else ("<=", "+")
        allowance = f" {sign} {exactly(question.tolerance)}" * bool(question.tolerance)
        way = ("fall" if question.increasing else "rise") + " by more than the tolerance" * bool(question.tolerance)
        yield f"N(x′)↓{k} {relation} N(x)↓{k}{allowance}", f"Output {k} of the network N does not {way},"
        rise = f" + {exactly(question.step)}" * bool(question.step)
        yield (
            f"x′↓{i} >= x↓{i}{rise}",
            f"for x′ in the box that differs in {question.sides.quoted(i)} alone.",
        )
    elif question.tolerance is not None:
        meaning = "Each output k of the first network N is near that of the second, M."
        yield f"abs(N(x)↓k - M(x)↓k) <= {exactly(question.tolerance)}", meaning
    else:
        yield from _same_label(question)


def _same_label(question: Agreement) -> Iterator[tuple[str, str]]:
    gap = question.gap or Fraction(0)
    margin, lead = exactly((question.margin or 0) + gap), exactly(gap)
    scores = " Scores are taken before any softmax or sigmoid." * (question.gap is not None)
    if (threshold := question.threshold) is None:
        yield f'"if" N(x)↓y - N(x)↓k > {margin}', "If the first network N scores a class y clearly above every other k,"
        yield f'"then" M(x)↓y - M(x)↓k > {lead}', f"then the second network M also puts y first.{scores}"
    else:
        yield (
            f'"if" s*(N(x) - t) > {margin}',
            "If the first network N is clearly on a side s = ±1 of the threshold,",
        )
        yield f'"then" s*(M(x) - t) > {lead}', f"then the second network M is on that side too.{scores}"
        yield f"t = {exactly(threshold)}", "The threshold."


def runs_tables(question: Agreement | Monotone, inputs: Array, outputs: Array) -> list[Table]:
    """A counterexample, with the two runs side by side."""
    monotone = isinstance(question, Monotone)
    runs = ["before#", "after#"] if monotone else ["first network#", "second network#"]
    points = enumerate(inputs.reshape(2, -1)[: 1 + monotone].T)
    given = ((question.sides.name(i), *(f"{x:.9g}" for x in values)) for i, values in points)
    found = ((f"Y_{k}", f"{a:.9g}", f"{b:.9g}", f"{b - a:.3g}") for k, (a, b) in enumerate(outputs.reshape(2, -1).T))
    return [
        Table("Inputs", ["input", *(runs if monotone else ["value#"])], given, "The certificate has the exact point."),
        Table("Outputs", ["output", *runs, "difference#"], found, "Computed in float64."),
    ]

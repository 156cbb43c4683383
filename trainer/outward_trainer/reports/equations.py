"""A system as its file states it, typeset: its equations, its sets, and what its names stand for."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from outward.interface.certificates import exactly, model_in_words
from outward.interface.steps import law_in_words
from outward.interface.systems import MAX_STATES, Rows, SystemClaim, quoted
from outward_trainer.reports.content import OPEN_ROWS, Formulas, Section, Statement, Table
from outward_trainer.reports.typesetting import typeset, would_look_alike

MOST_SOURCES = 4 * MAX_STATES
SETS = {"initial": "where paths start", "goal": "the goal", "unsafe": "what is unsafe"}


class Equations:
    def __init__(self, claim: SystemClaim) -> None:
        self.claim, self.system, self.dynamics = claim, claim.theorem.system, claim.theorem.dynamics
        plant = self.system.learned.states if self.system.learned else ()
        self.verbatim = would_look_alike([*self.dynamics.scope, *(self.system.noise or ()), *plant])

    def math(self, text: str) -> Markup:
        """A formula that holds the user's names."""
        return typeset(text, self.verbatim)

    def section(self) -> Section:
        system = self.system
        equations = list(self._equations())
        formulas = [Formulas("", list(self._general_form()))]
        tables = []
        if len(equations) > OPEN_ROWS:
            tables.append(Table("Equations", [""], ([each] for each in equations), most=MAX_STATES))
        else:
            formulas.append(Formulas("Equations", list(map(Statement, equations))))
        formulas.append(Formulas("Sets", list(self._sets())))
        formulas.append(Formulas("The point from which distances are taken", list(self._centre())))
        region = ((self.math(name), *map(self.math, system.region[name])) for name in system.states)
        note = "Nothing is claimed of the states outside it."
        tables += [
            Table("The region", ["state", "from", "to"], region, note, MAX_STATES),
            Table("Mass matrix E", ["row#", "entries"], self._rows(system.mass)),
            Table("What the names stand for", ["name", "value", "what it is"], self._names()),
            *self._plant(),
            Table("The formulas as they are written", ["where", "text="], self._sources(), "", MOST_SOURCES, True),
        ]
        return Section("The learned model" if system.learned else "The system", formulas=formulas, tables=tables)

    def _general_form(self) -> Iterator[Statement]:
        """Where the equations do not speak for themselves."""
        system = self.system
        if system.step is not None:
            return
        kick = r"g \d B" if system.calculus == "ito" else r'g "∘" \d B'
        noise = f" + {kick}" * self.dynamics.noisy
        meaning = "x is the vector of the states, and f is the drift."
        if self.dynamics.noisy:
            calculus = "Itô" if system.calculus == "ito" else "Stratonovich"
            meaning += f" The noise is g times independent Brownian motions B, in the {calculus} sense."
        if system.mass is None:
            yield Statement(typeset(rf"\d x = f \d t{noise}"), meaning)
        else:
            form = rf"E \d x = f \d t{noise}" if system.forcing else rf"\d x = E**-1 f \d t{noise}"
            yield Statement(typeset(form), f"{meaning} E is the mass matrix.")
        if system.learned:
            meaning = "The model's states x are a learned change T of the plant's states z. Σ is the plant's noise."
            yield Statement(typeset("x = T(z), g = J↓T (z)*Σ(z)"), meaning)

    def _equations(self) -> Iterator[Markup]:
        """The drift and the noise are set apart, so that a long drift that is cut short does not hide the noise."""
        system = self.system
        for i, name in enumerate(system.states):
            kicks = self._kicks(system.diffusion or system.forcing, i)
            if system.step is not None:
                yield self.math(f'"next" {name} = {system.step[i]}')
            elif system.mass is not None or system.learned:
                noise = Markup(",&emsp;") + self.math(rf"(g \d B)↓{i + 1} = {kicks}") if kicks else ""
                yield self.math(f"f↓{i + 1} = {system.drift[i]}") + noise
            elif kicks:
                drift = self.math(rf"\d {name} = {_factor(system.drift[i])} \d t")
                yield drift + Markup('<math><mo form="infix">+</mo></math>') + self.math(kicks)
            else:
                yield self.math(rf"\d {name}/\d t = {system.drift[i]}")

    def _kicks(self, noise: Rows | None, state: int) -> str:
        times = "" if self.system.calculus == "ito" else '"∘"'
        entries = enumerate(noise[state] if noise else (), 1)
        return " + ".join(rf"{_factor(entry)} {times} \d B↓{column}" for column, entry in entries if entry != "0")

    def _rows(self, matrix: Rows | None) -> Iterator[tuple[int, Markup]]:
        return ((number, self.math(", ".join(row))) for number, row in enumerate(matrix or (), 1))

    def _sets(self) -> Iterator[Statement]:
        system = self.system
        for key, meaning in SETS.items():
            if text := getattr(system.claim, key):
                yield Statement(self.math(text), meaning)
        if system.constraints:
            yield Statement(self.math(" and ".join(system.constraints)), "the region is cut down to this")

    def _centre(self) -> Iterator[Statement]:
        """Nothing proves that it is at rest, so only the user's own word makes it the equilibrium."""
        if point := self.system.equilibrium:
            given = self.claim.system.equilibrium is not None
            meaning = "the equilibrium that the system names" if given else "chosen by the certificate's author"
            yield Statement(self.math(f"x∗ = ({', '.join(point)})"), meaning)

    def _names(self) -> Iterator[tuple[Markup, Markup | str, str]]:
        system, math = self.system, self.math

        def between(ends: Sequence[str]) -> Markup:
            return math(f"[{', '.join(ends)}]")

        for control in system.controls or ():
            meaning = "a control, which the controller sets from the states" + " at each sample" * bool(system.sampled)
            yield math(control.name), between([control.lower, control.upper]), meaning
        if sampled := system.sampled:
            yield Markup("the period"), math(sampled.period), "the time from one sample to the next"
            for name, text in sampled.held.items():
                yield math(name), math(text), "computed at each sample, and held until the next"
            yield math(self.dynamics.clock), math("[0, 1]"), "the part of the period that has passed"
        for name, ends in (system.disturbances or {}).items():
            yield math(name), between(ends), "a disturbance: any signal in this range, however it varies"
        for name, law in (system.noise or {}).items():
            yield math(name), quoted(law_in_words(law)), "a noise, drawn afresh at each step"
        for name, values in system.parameters.items():
            if len(values) == 1:
                yield math(name), math(values[0]), "a constant"
            else:
                yield math(name), between(values), "an unknown constant: the claim is for every value in this range"
        for name, model in (system.networks | self.claim.witness.networks).items():
            yield math(name), "", f"a network: {model_in_words(model)}"

    def _plant(self) -> list[Table]:
        if not (learned := self.system.learned):
            return []
        noises = (
            (self.math(name), self.math(self._kicks(learned.diffusion, i) or "0"))
            for i, name in enumerate(learned.states)
        )
        note = "This is what the author states of the plant. It is not checked."
        return [
            Table("The plant's noise", ["state", "E·Σ dB" if learned.mass else "Σ dB"], noises, note),
            Table("The plant's mass matrix E", ["row#", "entries"], self._rows(learned.mass)),
        ]

    def _sources(self) -> Iterator[tuple[str, str]]:
        system, witness = self.system, self.claim.witness
        yield "W", witness.function
        for key, value in vars(system.claim).items():
            if value is not None and key != "function":
                yield f"claim.{key}", value if isinstance(value, str) else exactly(value)
        for key in ("constraints", "drift", "step", "diffusion", "forcing", "mass"):
            for i, entry in enumerate(getattr(system, key) or ()):
                yield f"{key}[{i}]", entry if isinstance(entry, str) else ", ".join(entry)
        for name, text in system.sampled.held.items() if system.sampled else ():
            yield f"sampled.{name}", text


def _factor(formula: str) -> str:
    return formula if formula.replace(".", "").replace("_", "").isalnum() else f"({formula})"

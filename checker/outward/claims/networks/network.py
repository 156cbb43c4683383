"""The claim that no input of one or more networks meets an unsafe condition."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from outward.claims.claim import Conclusion, Hashes
from outward.claims.networks import layout, rankings, terms
from outward.claims.networks.arithmetic import Arithmetic, Runtime, arithmetic_in_words, executions_in_words, widened
from outward.claims.networks.counterexamples import unsafe_point
from outward.claims.networks.model import Model
from outward.claims.networks.ports import lower_networks, models_as_declared
from outward.claims.networks.property import Comparison, Property
from outward.claims.networks.property_words import PropertyWords, sizes_in_words
from outward.claims.networks.questions import Agreement, OutputRange, Question
from outward.claims.networks.regions import Constraints, ImpliedEnd
from outward.claims.networks.vacuity import conditions_conflict
from outward.claims.wording import at_most, shortened
from outward.errors import require
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array, float_below
from outward.kernel.graph.builder import MAX_ELEMENTS, Graph
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Obligation, definedness, rectangle
from outward.kernel.proof.points import Point, bounds_at

VACUOUS = "the property's own conditions can never be met, so this holds of every network and says nothing of yours"


@dataclass(frozen=True)
class NetworkClaim:
    """The graph's inputs are the property's, and then the constants that differ among the cases of a pool."""

    kind: ClassVar = "network"
    model: Model
    property: Property
    arithmetic: Arithmetic
    runtime: Runtime | None = None
    other_models: tuple[Model, ...] | None = None  # of the later networks, except those equal to an earlier one
    question: Question | None = None  # the property in the user's terms
    sha256: Hashes | None = None
    # The last two shape the obligations, and leave what is claimed as it is.
    implied_ends: tuple[tuple[ImpliedEnd, ...], ...] | None = None  # for each case
    pooled: Literal[True] | None = None

    @cached_property
    def models(self) -> list[Model]:
        return [self.model, *(self.other_models or ())]

    @cached_property
    def declared_models(self) -> list[Model]:
        """One for each network, whose outputs are all that the query declares it to compute."""
        if self.question is not None:
            require(self.property == self.question.property(self.models), "its property is not its question's")
            require(not self.pooled, "the cases of a question are not pooled")
        models = self.question.compared(self.models) if isinstance(self.question, Agreement) else self.models
        return models_as_declared(models, self.property)

    @cached_property
    def boxes(self) -> list[Interval]:
        """For each case, floats around its boxes, or around all that its constraints leave of its region."""
        spec, rounded, found = self.property, layout.BoxRounder(), []
        hints = self.implied_ends or ((),) * len(spec.cases)
        require(len(hints) == len(spec.cases), "implied_ends needs a list for each case")
        self._depths  # noqa: B018  (it validates the variables)
        for case, implied in zip(spec.cases, hints, strict=True):
            layout.require_input_sets(case, spec.inputs)
            if case.region is None:
                require(not implied, "only a case with a region has implied ends")
                boxes = rounded(case.boxes)
            else:
                boxes = Constraints(spec, case).enclosure(implied)[None]
            found.append(widened(boxes, self.arithmetic))
        return found

    @cached_property
    def sources(self) -> Array:
        """For each input, the one that the graph reads in its place: itself, or an earlier one that equals it."""
        return self._equated[0]

    @cached_property
    def pools(self) -> list[layout.Pool]:
        """The cases behind each of `safety`."""
        return layout.pools(self.property, bool(self.pooled), self._equated[1])

    @cached_property
    def output(self) -> Node:
        """The hidden nodes and outputs of all the networks."""
        return self._lowered[0]

    @cached_property
    def ranked_scores(self) -> list[Node]:
        """Those that may stand for probabilities. If one is undefined, so is every probability of its softmax."""
        return [softmax.scores.node for softmax in self._lowered[1] if softmax.scores.node]

    @cached_property
    def _lowered(self) -> tuple[Node, list[rankings.Softmax]]:
        declared = self.property.element_type
        require(declared in ("real", self.arithmetic), f"the property is about {declared}, not {self.arithmetic}")
        return lower_networks(self.declared_models, self.property, self._inputs, self.arithmetic, self.runtime)

    @cached_property
    def safety(self) -> list[Obligation]:
        """For each pool: no input in its boxes meets an unsafe condition."""
        self.output  # noqa: B018  (the models are validated even if there is no case)
        size = sum(
            len(pool.rows) * max(map(len, pool.rows)) + terms.entries(self.property, pool.comparisons[0])
            for pool in self.pools
        )
        size += sum(len(boxes.lo) for boxes in self.boxes) * (self._inputs.graph.input.size - self.property.inputs)
        require(size <= MAX_ELEMENTS, "the property has too many comparisons")
        return [self._obligation(pool) for pool in self.pools]

    @cached_property
    def obligations(self) -> list[Obligation]:
        """Those of `safety`; then, on the boxes of each, that every node of the models is defined."""
        nodes = self.output.graph.nodes_up_to(self.output)
        return self.safety + [each for pool in self.safety for each in definedness(nodes, pool.boxes)]

    def extra_inputs(self, pool: layout.Pool, place: int) -> Point:
        """What follows the property's inputs in the graph, for the case at `place` in the pool."""
        constants = [pool.comparisons[place][i].constant for i in pool.varying]
        unused = self._inputs.graph.input.size - self.property.inputs - len(constants)
        return (*constants, *[Fraction(0)] * unused)

    @cached_property
    def _depths(self) -> list[int]:
        return terms.depths(self.property)

    @cached_property
    def _equated(self) -> tuple[Array, set[Comparison]]:
        return layout.equated_inputs(self.property, self.boxes)

    @cached_property
    def _inputs(self) -> Node:
        """The property's inputs, as the networks and the terms read them."""
        self.declared_models  # noqa: B018  (they bear out the number of inputs, before anything that large is made)
        graph = Graph(self.property.inputs + max((len(pool.varying) for pool in self.pools), default=0))
        return graph.gather(graph.input, self.sources)

    def _obligation(self, pool: layout.Pool) -> Obligation:
        """The first case's comparisons stand for all (lemma `pooled-cases`). `rankings` may restate some of them."""
        spec, graph, comparisons = self.property, self.output.graph, list(pool.comparisons[0])
        builder = terms.TermBuilder(spec, self._inputs, self.output)
        if pool.varying:  # each of those constants becomes a variable, numbered after the operations
            variables = range(first := spec.first_operation + len(self._depths), first + len(pool.varying))
            builder.define(variables, graph.gather(graph.input, spec.inputs + np.arange(len(variables))))
            for i, variable in zip(pool.varying, variables, strict=True):
                with_variable = (*comparisons[i].terms, (variable, Fraction(1)))
                comparisons[i] = replace(comparisons[i], terms=with_variable, constant=Fraction(0))
        free = spec.first_operation + len(self._depths) + len(pool.varying)
        for softmax in self._lowered[1]:
            comparisons, scores = rankings.by_scores(softmax, comparisons, pool.rows, free, self.arithmetic != "real")
            if scores is not None:
                builder.define(range(free, free + scores.size), scores)
                free += scores.size
        left_sides, strict = builder.terms(comparisons, self._depths), np.array([each.strict for each in comparisons])
        return Obligation(pool.name(), self._pool_boxes(pool), left_sides, strict, rectangle(pool.rows))

    def _pool_boxes(self, pool: layout.Pool) -> Interval:
        """The boxes of its cases in turn, each followed by the constants of its case."""
        own = [self.boxes[case] for case in pool.cases]
        boxes = layout.merged(Interval(np.vstack([b.lo for b in own]), np.vstack([b.hi for b in own])), self.sources)
        constants = Interval.around(value for place in range(len(own)) for value in self.extra_inputs(pool, place))
        lo, hi = (
            np.repeat(end.reshape(len(own), -1), [len(b.lo) for b in own], 0) for end in (constants.lo, constants.hi)
        )
        # Implied ends cross where the constraints conflict. Any box holds that empty set.
        return Interval(np.hstack([boxes.lo, lo]), np.hstack([np.maximum(boxes.lo, boxes.hi), hi]))

    @cached_property
    def property_words(self) -> PropertyWords:
        return PropertyWords(self.property)

    def words(self) -> str:
        words, networks = self.property_words, self._networks_in_words()
        if not self.property.cases:
            return f"The property's input set is empty, or its conditions conflict: it says nothing of {networks}."
        stated = self.question.words() if self.question else words.cases()
        covered = executions_in_words(self.arithmetic, self.runtime)
        return f"For {networks}, {arithmetic_in_words(self.arithmetic)}: {stated}.{covered}"

    def _networks_in_words(self) -> str:
        """A question speaks of the user's models, and not of the runs that its property declares."""
        spec, runs = self.property, len(self.declared_models)
        if self.question is None:
            return self.property_words.networks(self.declared_models)
        sizes = [sizes_in_words(model, spec.inputs // runs, spec.outputs // runs) for model in self.models]
        return "a network of " + ", and another of ".join(sizes)

    def conclude(self, proved: list[Array]) -> Conclusion:
        """Each box counts equally. A property that no network could break certifies nothing."""
        no_inputs = all((boxes.lo > boxes.hi).any(1).all() for boxes in self.boxes)  # implied ends may cross
        if no_inputs or conditions_conflict(self.property):
            return Conclusion(0.0, {"vacuous": VACUOUS})
        defined = all((fractions == 1).all() for fractions in proved[len(self.safety) :])
        each = np.concatenate(proved[: len(self.safety)]).tolist()
        mean = float_below(sum(map(Fraction, each), Fraction(0)) / len(each))
        details = self.question.details(self.output, self.arithmetic) if isinstance(self.question, OutputRange) else {}
        return Conclusion(mean if defined else 0.0, details)

    def refuted_by(self, points: Mapping[str, Point]) -> str:
        found_by_search = isinstance(self.question, OutputRange) and self.question.witnesses is not None
        require(not found_by_search, "a range has witnesses or a counterexample, and not both")
        given = points.get("input", ())
        require(len(given) == self.property.inputs, f"the point named input needs {self.property.inputs} numbers")
        point = unsafe_point(self, given)
        return "" if point is None else self._counterexample_in_words(point)

    def _counterexample_in_words(self, point: Point) -> str:
        """The outputs are shown only if their bounds are so narrow that the digits mean something."""
        bounds = bounds_at(self.output, point + self.extra_inputs(self.pools[0], 0))
        sharp = self.arithmetic == "real" and (bounds.hi - bounds.lo < 1e-7 * bounds.magnitude().max()).all()
        outputs = [f"{value:.7g}" for value in bounds.midpoint()] if sharp else None
        if self.question is not None:
            return self.question.failure_in_words(point, bounds, outputs)
        unsafe = f"the input near [{shortened(', '.join(at_most(value, 9) for value in point), 200)}] is unsafe"
        return f"{unsafe}; its output is near [{shortened(', '.join(outputs), 200)}]" if outputs else unsafe

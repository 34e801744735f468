"""Search for the largest set of elements that can change together, and the smallest that a judge doubts or rejects.

The search is written as if every verdict were available, and is rerun from the start after each verdict. It stops at
the first subset that the history cannot answer, so a verdict that is outvoted later needs no rollback.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from judgekit.records.trials import Verdict

ElementSet = frozenset[str]
RoundVerdict = Verdict | Literal["doubted"]
SubsetHistory = Sequence[tuple[ElementSet, RoundVerdict]]
_Outcome = Literal["same", "different", "doubted", "unclear"]
_FAILING_OUTCOMES: tuple[_Outcome, ...] = ("different", "doubted")

CONFIRMING_VERDICT_MARGIN = 2  # a subset is reported once one unanimous verdict leads the other by this many
CONFIRMING_DOUBT_COUNT = 2  # final, because repeating until the judges are sure would select for chance
MAX_SPLITS_PER_SUBSET = 3  # after this many, the panel counts as divided
MAX_ROUNDS_PER_SUBSET = 6
# Near the onset of doubt a pass is weak evidence. Once a round was doubted, a pass needs a larger margin, and the last
# rounds confirm the largest subset that passed. Both were fixed on the development seeds of benchmarks/searches.py.
DOUBTED_PASS_MARGIN = 3
RESERVED_ROUNDS = 10


@dataclass(frozen=True)
class SubsetSearchResult:
    """The outcome of a search. All sets were judged exactly as listed, and are in input order."""

    removable_elements: list[str]
    breaking_elements: list[str]
    doubted_elements: list[str]
    contradictions: list[str]
    is_conclusive: bool  # False if the search stopped early, or a required verdict was inconsistent
    summary: str


def get_max_rounds(element_count: int) -> int:
    """Return the maximum number of rounds for `element_count` elements, including repeats."""
    return 12 + 5 * element_count


def select_next_subset(elements: Sequence[str], history: SubsetHistory) -> ElementSet | None:
    """Return the subset to judge next, with fresh votes if it was judged before; None when the search is over."""
    remaining_rounds = get_max_rounds(len(elements)) - len(history)
    if remaining_rounds > 0:
        search = _SubsetSearch(elements, history)
        try:
            search.find_subsets()
        except _VerdictRequiredError as required:
            best = max(search.list_subsets("same"), key=len, default=None)
            is_ending = remaining_rounds <= RESERVED_ROUNDS and search.has_doubt
            return best if is_ending and best and not search.is_confirmed(best) else required.elements
    return None


def summarize_subset_search(elements: Sequence[str], history: SubsetHistory) -> SubsetSearchResult:
    """Return the result that `history` supports, which is inconclusive if the search is unfinished."""
    search = _SubsetSearch(elements, history)
    try:
        removable, breaking, doubted = search.find_subsets()
    except _VerdictRequiredError:
        removable = max(
            search.list_subsets("same"),
            key=lambda subset: (search.has_doubt and search.is_confirmed(subset), len(subset)),
            default=ElementSet(),
        )
        breaking = min(search.list_subsets("different"), key=len, default=ElementSet())
        doubted = min(search.list_subsets("doubted"), key=len, default=ElementSet())
        caveats = [
            f"the search stopped after {len(history)} rounds, so more may be able to change, and less may break it"
        ]
    else:
        caveats = []
        if unclear := [
            element
            for element in elements
            if element not in removable and not search.contains_failing_subset(removable | {element})
        ]:
            caveats.append(f"the panel gave no steady verdict on also changing {' or '.join(unclear)}")
        limit = doubted or breaking
        if any(search.get_outcome(limit - {element}) == "unclear" for element in limit):
            caveats.append("the panel gave no steady verdict on a part of the breaking combination")
    if not removable:
        sentences = ["No combination was judged the same." if elements else "There is no element to combine."]
    elif len(removable) == 1:
        sentences = [f"{search.format_subset(removable)} can change alone."]
    elif len(removable) == len(elements):
        quantifier = "Both" if len(removable) == 2 else f"All {len(removable)}"
        sentences = [f"{quantifier} can change together: {search.format_subset(removable)}."]
    else:
        sentences = [
            f"{len(removable)} of {len(elements)} elements can change together: {search.format_subset(removable)}."
        ]
    if doubted:
        sentences.append(
            f"The limit is {search.format_subset(doubted)}: with that changed, "
            "a judge was no longer sure that it is the same character."
        )
    if breaking:
        sentences.append(f"Changing {search.format_subset(breaking)} breaks recognition.")
    if caveats:
        sentences.append(f"Not settled: {'; '.join(caveats)}.")
    summary = " ".join(sentences)
    return SubsetSearchResult(
        search.sort_elements(removable),
        search.sort_elements(breaking),
        search.sort_elements(doubted),
        search.list_contradictions(),
        not caveats,
        summary,
    )


def classify_round(verdict: Verdict, certainties: Collection[bool]) -> RoundVerdict:
    """Return "doubted" for a round with an unsure vote, unless it is a failure that one judge was sure of.

    `certainties` holds whether each vote behind `verdict` was sure.
    """
    if verdict == "different":
        return verdict if any(certainties) else "doubted"
    return "doubted" if verdict in ("same", "boundary") and not all(certainties) else verdict


class _VerdictRequiredError(Exception):
    """Raised when the search needs another verdict on `elements`."""

    def __init__(self, elements: ElementSet) -> None:
        self.elements = elements


class _SubsetSearch:
    def __init__(self, elements: Sequence[str], history: SubsetHistory) -> None:
        self.elements = elements
        self.verdicts: defaultdict[ElementSet, list[RoundVerdict]] = defaultdict(list)
        for subset, verdict in history:
            self.verdicts[subset].append(verdict)
        self.has_doubt = any(verdict == "doubted" for _, verdict in history)
        self._outcomes = {subset: _resolve_outcome(verdicts) for subset, verdicts in self.verdicts.items()}

    def find_subsets(self) -> tuple[ElementSet, ElementSet, ElementSet]:
        """Return the removable, breaking and doubted subsets. Raises _VerdictRequiredError if a verdict is missing."""
        removable = _maximize_subset(ElementSet(), self.elements, self._is_passing)
        self._require_confirmation(removable)
        limit = self._find_minimal_subset(*_FAILING_OUTCOMES)
        is_doubted = self.get_outcome(limit) == "doubted"
        breaking = self._find_minimal_subset("different") if is_doubted else limit
        if len(limit) == 2 and len(self.elements) - len(removable) > 1:
            # One element may conflict with several. If so, retaining it lets more elements be removed.
            for blocker in self.sort_elements(limit & removable):
                others = [element for element in self.elements if element not in removable]
                alternative = _maximize_subset(removable - {blocker}, [*others, blocker], self._is_passing)
                if len(alternative) > len(removable):
                    removable = alternative
                    self._require_confirmation(removable)
        for pair in self._list_inversions():
            for subset in pair:
                self._require_confirmation(subset)
        return removable, breaking, limit if is_doubted else ElementSet()

    def _find_minimal_subset(self, *outcomes: _Outcome) -> ElementSet:
        start = min(self.list_subsets(*outcomes), key=len, default=ElementSet())
        # An element is needed if the set is known to pass without it.
        candidates = [element for element in self.sort_elements(start) if not self._is_known_to_pass(start - {element})]
        minimal = start - _maximize_subset(
            ElementSet(), candidates, lambda excluded: self._has_outcome(start - excluded, outcomes)
        )
        self._require_confirmation(minimal)
        return minimal

    def _is_passing(self, subset: ElementSet) -> bool:
        if subset not in self.verdicts:
            if self.contains_failing_subset(subset):
                return False
            if (
                len(subset) == 1
            ):  # it passed alone before; `_require_confirmation` has it judged if it is the final result
                return True
        return self._require_outcome(subset) == "same"

    def _has_outcome(self, subset: ElementSet, failing_outcomes: Collection[_Outcome]) -> bool:
        if subset not in self.verdicts and self._is_known_to_pass(subset):
            return False
        return self._require_outcome(subset) in failing_outcomes

    def _is_known_to_pass(self, subset: ElementSet) -> bool:
        return len(subset) < 2 or any(subset <= other for other in self.list_subsets("same"))

    def _require_outcome(self, subset: ElementSet) -> str:
        if outcome := self.get_outcome(subset):
            return outcome
        raise _VerdictRequiredError(subset)

    def _require_confirmation(self, subset: ElementSet) -> None:
        if subset and not self.is_confirmed(subset):
            raise _VerdictRequiredError(subset)

    def _list_inversions(self) -> list[tuple[ElementSet, ElementSet]]:
        return [
            (smaller, larger)
            for smaller in self.list_subsets(*_FAILING_OUTCOMES)
            for larger in self.list_subsets("same")
            if smaller < larger
        ]

    def is_confirmed(self, subset: ElementSet) -> bool:
        verdicts = self.verdicts.get(subset, [])
        margin, pass_margin = (
            _compute_margin(verdicts),
            DOUBTED_PASS_MARGIN if self.has_doubt else CONFIRMING_VERDICT_MARGIN,
        )
        return margin >= pass_margin or margin <= -CONFIRMING_VERDICT_MARGIN or _is_doubt_confirmed(verdicts)

    def get_outcome(self, subset: ElementSet) -> str | None:
        return self._outcomes.get(subset)

    def list_subsets(self, *outcomes: _Outcome) -> list[ElementSet]:
        return [subset for subset, outcome in self._outcomes.items() if outcome in outcomes]

    def contains_failing_subset(self, subset: ElementSet) -> bool:
        return any(failing <= subset for failing in self.list_subsets(*_FAILING_OUTCOMES))

    def sort_elements(self, subset: ElementSet) -> list[str]:
        return [element for element in self.elements if element in subset]

    def format_subset(self, subset: ElementSet) -> str:
        return " + ".join(self.sort_elements(subset))

    def list_contradictions(self) -> list[str]:
        contradictions = []
        for subset, verdicts in self.verdicts.items():
            if len({"same", "different", "boundary"}.intersection(verdicts)) > 1:
                contradictions.append(f"{self.format_subset(subset)} was judged {', then '.join(verdicts)}")
            elif len(subset) == 1 and {"different", "boundary", "doubted"}.intersection(verdicts):
                contradictions.append(
                    f"{self.format_subset(subset)} passed alone before, and was now judged {', then '.join(verdicts)}"
                )
        inversions = self._list_inversions()
        return contradictions + [
            f"{self.format_subset(smaller)} was {self.get_outcome(smaller)}, yet {self.format_subset(larger)} was same"
            for smaller, larger in inversions
        ]


def _compute_margin(verdicts: list[RoundVerdict]) -> int:
    return verdicts.count("same") - verdicts.count("different") - verdicts.count("doubted")


def _is_doubt_confirmed(verdicts: list[RoundVerdict]) -> bool:
    return "doubted" in verdicts and verdicts.count("doubted") + verdicts.count("different") >= CONFIRMING_DOUBT_COUNT


def _resolve_outcome(verdicts: list[RoundVerdict]) -> _Outcome | None:
    """Return the outcome of one subset's `verdicts`, or None while another round could decide it."""
    margin, counts = _compute_margin(verdicts), Counter(verdicts)
    failing_outcome: _Outcome = "different" if counts["different"] > counts["doubted"] else "doubted"
    if _is_doubt_confirmed(verdicts):
        return failing_outcome
    # "undecided" comes from refusals, which are final.
    is_exhausted = (
        counts["undecided"] or counts["boundary"] >= MAX_SPLITS_PER_SUBSET or len(verdicts) >= MAX_ROUNDS_PER_SUBSET
    )
    if is_exhausted and abs(margin) < CONFIRMING_VERDICT_MARGIN:
        return "unclear"
    return None if not margin else "same" if margin > 0 else failing_outcome


def _maximize_subset(
    subset: ElementSet, candidates: Sequence[str], predicate: Callable[[ElementSet], bool]
) -> ElementSet:
    """Add `candidates` to `subset`, in blocks as large as `predicate` allows, until none can be added."""

    def add_block(subset: ElementSet, block: Sequence[str]) -> ElementSet:
        if not block or predicate(subset.union(block)):
            return subset.union(block)
        half = len(block) // 2
        return add_block(add_block(subset, block[:half]), block[half:]) if half else subset

    if not candidates or predicate(subset.union(candidates)):
        return subset.union(candidates)
    # Often only one candidate fails the predicate, and bisection finds it in the fewest rounds.
    failing_index = bisect_left(
        range(1, len(candidates)), True, key=lambda n: not predicate(subset.union(candidates[:n]))
    )
    subset = add_block(subset.union(candidates[:failing_index]), candidates[failing_index + 1 :])
    # A candidate that was rejected on an unclear verdict has yet to be tried with the final set.
    while extra := next(
        ({element} for element in candidates if element not in subset and predicate(subset | {element})), None
    ):
        subset |= extra
    return subset

import random
from dataclasses import astuple, replace
from typing import get_args

import pytest

from judgekit.records.ledger_entries import Decision, Evidence, Finding, FindingName, Ledger, StackFinding
from judgekit.records.trials import ImageRef, Vote
from judgekit.report.model_sheet.constraints import compute_element_constraints, select_minimal_unsafe_stacks
from judgekit.report.model_sheet.prompt import MAX_PROMPT_LENGTH, build_character_prompt

CASE_COUNT = 150
DEFECTS = ("stale", "screen", "weak_control", "unsure", "unconfirmed")
STACK_OUTCOMES = ("same", "different", "boundary", "unsure", "pending", "pending_dissent")


def make_evidence(variant, verdict="same", **vote_fields):
    votes = [Vote("ann", "same"), replace(Vote("bob", "same"), **vote_fields)]
    return Evidence(variant, "r", "1", ImageRef("", (0, 0, 1, 1)), verdict, votes)


def make_finding(element, name, impact, defect=None):
    evidence = make_evidence(f"{element}.other", sure=defect != "unsure", confirmed=defect != "unconfirmed")
    flags = {defect: True} if defect in ("stale", "screen", "weak_control") else {}
    interval = impact - 5, impact + 5
    return Finding(
        element, name, [], [], "clean", evidence=[evidence], impact=impact, impact_interval=interval, **flags
    )


def make_stack(elements, outcome, **fields):
    verdict = {"unsure": "same", "pending": "incomplete", "pending_dissent": "incomplete"}.get(outcome, outcome)
    name = " + ".join(elements)
    evidence = make_evidence(name, verdict, answer="different" if outcome == "pending_dissent" else "same")
    return StackFinding(name, elements, verdict, [], "clean", unsure=outcome == "unsure", evidence=[evidence], **fields)


def make_ledger(findings, stacks=(), decisions=()):
    return Ledger("wren", findings, list(stacks), [], list(decisions), [], [])


def generate_cases():
    """Yield (elements, ledger, freeable elements, unsafe sets). The last two come from the generator's parameters."""
    for seed in range(CASE_COUNT):
        rng = random.Random(seed)
        elements = [f"part{index:02d}" for index in range(rng.randint(3, 25))]
        findings, decisions, stacks, freeable, unsafe_sets = [], [], [], set(), []
        for element in elements:
            name = rng.choice([*get_args(FindingName), *["droppable"] * 12])
            defect, decision = rng.choice([*DEFECTS, *[None] * 10]), rng.choice(["keep", "drop", *[None] * 10])
            findings.append(make_finding(element, name, rng.uniform(5, 95), defect))
            decisions += [Decision(element, decision, "Reason.")] if decision else []
            if decision == "drop" or (name, defect, decision) == ("droppable", None, None):
                freeable.add(element)
        for _ in range(rng.randint(0, 10)):
            members, outcome = rng.sample(elements, rng.randint(2, 3)), rng.choice(STACK_OUTCOMES)
            stacks.append(make_stack(members, outcome, stale=rng.random() < 0.2))
            unsafe_sets += [set(members)] * (outcome not in ("same", "pending"))
        yield elements, make_ledger(findings, stacks, decisions), freeable, unsafe_sets


def test_freed_elements_are_a_maximal_firm_set_without_an_unsafe_stack():
    withheld_count = 0
    for elements, ledger, freeable, unsafe_sets in generate_cases():
        constraints = compute_element_constraints(elements, ledger)
        freed = {*constraints.changeable, *constraints.dropped}
        assert sorted(element for group in astuple(constraints) for element in group) == elements
        assert freed <= freeable
        assert not any(members <= freed for members in unsafe_sets)
        for element in freeable - freed:
            assert any(members <= freed | {element} for members in unsafe_sets)
            withheld_count += 1
    assert withheld_count > 20


def test_prompt_names_identity_in_impact_order_and_frees_nothing_else_at_any_length():
    for index, (elements, ledger, freeable, _) in enumerate(generate_cases()):
        descriptions = {element: element + " long" * (index % 12) for element in elements}
        prompt = build_character_prompt("Wren", "", descriptions, compute_element_constraints(elements, ledger), [])
        sentences = prompt.split(". ")
        freed = {element for element in elements for text in sentences if "change" in text and element in text}
        expected_identity = [
            finding.element
            for finding in sorted(ledger.measured, key=lambda finding: -finding.impact)
            if (finding.finding in ("essential", "implicated") or finding.carries_identity)
            and not (finding.stale or finding.screen or finding.element in freeable)
        ]
        positions = [sentences[1].index(element) for element in expected_identity]
        assert positions == sorted(positions)
        assert freed <= freeable and len(prompt) <= MAX_PROMPT_LENGTH
        assert all(element in prompt for element in elements) != ("Keep everything else" in prompt)


@pytest.mark.parametrize(
    ("dropped", "expected_withheld"), [((), "coat"), (("coat",), "belt"), (("coat", "belt"), "coat")]
)
def test_unsafe_stack_withholds_its_most_important_element_without_a_decision(dropped, expected_withheld):
    ledger = make_ledger(
        [make_finding("belt", "droppable", 5), make_finding("coat", "droppable", 9)],
        [make_stack(["belt", "coat"], "unsure")],
        [Decision(element, "drop", "Reason.") for element in dropped],
    )
    assert compute_element_constraints(["belt", "coat"], ledger).unchanged == [expected_withheld]


def test_image_superseded_by_a_passing_rebuild_does_not_withhold_its_element():
    failed = make_evidence("coat.red", "different", answer="different")
    rebuild = replace(make_evidence("coat.red (locked)"), locks="coat.red")
    finding = replace(make_finding("coat", "droppable", 5), evidence=[failed, rebuild])
    assert compute_element_constraints(["coat"], make_ledger([finding])).changeable == ["coat"]


def test_minimal_unsafe_stacks_omit_supersets_stale_stacks_and_removed_elements():
    stacks = [
        make_stack(list("abcd"), "different"),
        make_stack(list("abd"), "unsure"),
        make_stack(list("cd"), "unsure"),
        make_stack(list("ab"), "different"),
        make_stack(list("ac"), "same"),
        make_stack(list("bc"), "different", stale=True),
        make_stack(list("az"), "different"),
    ]
    assert [stack.stack for stack in select_minimal_unsafe_stacks(stacks, list("abcd"))] == ["a + b", "c + d"]

"""Each control that a person failed adds one control to every run that they join afterwards."""

import pytest

import judgekit
from tests.support.raters import rate_run


@pytest.mark.slow
def test_failed_control_adds_one_to_every_run_the_person_joins(workspace):
    first = workspace.run_protocol()
    workspace.write_protocol("seed = 5")
    second = workspace.run_protocol()
    assert not rate_run("Ann", second.run, inverted_variants=["unrelated"]).qualified
    judgekit.export_rating("page.html", first.run, name="ann")
    assert judgekit.show(first.run).trials == first.trials

    assert not rate_run("ann", first.run, inverted_variants=["unrelated 2"]).qualified
    assert rate_run("Bo", first.run).controls_asked == 2
    workspace.write_protocol("seed = 6")
    third = workspace.run_protocol()
    ann = rate_run("ann", third.run)
    assert (ann.qualified, ann.controls_asked, ann.failed_before) == (True, 4, 2)
    assert len({trial.picture.image for trial in judgekit.show(third.run).trials}) == len(third.trials) + 2
    workspace.pop_calls()
    assert (workspace.run_protocol().run, workspace.pop_calls()) == (third.run, [])


def test_joining_older_run_does_not_hide_failed_control(workspace):
    first = workspace.run_protocol()
    workspace.write_protocol("seed = 5")
    rate_run("ann", workspace.run_protocol().run, inverted_variants=["known-same"])
    assert rate_run("ann", first.run).failed_before == 1
    assert judgekit.ledger("Toy").measured[0].failed_before == ["human/ann"]

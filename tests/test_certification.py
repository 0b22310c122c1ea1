"""A seeded sample of `python -m tools.certify`."""

import pytest

from ptxasm.ops import all_classes, mbarrier
from ptxasm.targets import needs
from tools.certify.cases import Case, cases_of, statement
from tools.certify.verdicts import certify


@pytest.mark.parametrize("part", range(2))
def test_a_sample_of_every_class_agrees_with_ptxas(part):
    classes = all_classes()[part::2]
    report = certify([cases_of(cls, 12, seed=7) for cls in classes], seed=7)
    assert [str(one) for one in report.false_accepts + report.unexplained] == []
    assert report.counts["legal"] > 3 * len(classes)


def test_certification_notices_a_wrong_target_or_version():
    text = statement(mbarrier.ArriveExpectTx())
    too_wide, too_old, too_new = (
        needs("sm_89+", "8.0"),
        needs("sm_90+", "7.8"),
        needs("sm_90+", "8.1"),
    )

    def found(claim):
        report = certify([[Case(text, claim)]], seed=0)
        return [{(one.target, one.version) for one in some} for some in report[1:3]]

    assert found(needs("sm_90+", "8.0")) == [set(), set()]
    assert found(too_wide) == [{("sm_89", "8.0"), ("sm_89", "9.5")}, set()]
    assert found(too_old) == [{("sm_90", "7.8")}, set()]
    assert found(too_new) == [set(), {("sm_90", "8.0"), ("sm_90a", "8.0")}]

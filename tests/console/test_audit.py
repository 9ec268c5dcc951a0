import csv
import io

from asgiref.sync import async_to_sync

from tests.console.steps import signed_in, store_approvals

AUDIT = "/admin/ledger/approval/"


def exported(user, **query):
    async def read(response):
        return b"".join([chunk async for chunk in response])

    content = async_to_sync(read)(signed_in(user).get(f"{AUDIT}export/", query))
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_the_export_holds_what_the_filters_match(owner, staff):
    store_approvals(owner, 2, status="denied")
    [edited] = store_approvals(owner, 1, status="approved", edited_args={"to": "李"}, decided_by="kim")
    assert len(exported(staff)) == 3
    [line] = exported(staff, status__exact="approved", q="kim")
    assert (line["id"], line["arguments"], line["edited_arguments"]) == (
        edited.pk,
        '{"amount":1}',
        '{"to":"李"}',
    )
    assert signed_in(staff).get(f"{AUDIT}export/", {"created_at__gte": "soon"}).url == f"{AUDIT}?e=1"


def test_no_cell_is_a_formula(owner, staff):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r\n=1", "＝1", '=1","=2']
    for reason in [*formulas, "plain, with\nlines"]:
        store_approvals(owner, 1, reason=reason)
    reasons = {line["reason"] for line in exported(staff)}
    assert reasons == {"plain, with\nlines", *(f"'{formula}" for formula in formulas)}


def test_a_decision_is_still_shown_when_its_session_is_gone(owner, staff):
    [approval] = store_approvals(owner, 1, status="denied", reason="Too much.")
    approval.session.delete()
    page = signed_in(staff).get(f"{AUDIT}{approval.pk}/change/", follow=True).text
    assert "Too much." in page
    assert "Its session has been deleted." in page

"""The head holds the phone for all."""

from guardian.fleet.contents import News
from guardian.outputs.messages import Message
from guardian.outputs.phone.notices import Notice, Offer
from tests.fleets import FAN, keys_of, send_call
from tests.screens import shown_on

ALERT = '[rule.cold]\nwatch = "heat.value"\nbelow = 5'


def test_approvals_and_alerts_reach_the_heads_phone_through_outages(fleet, telegram):
    def showing(words, button=""):
        return head.wait(lambda: shown_on(telegram, words, button), 60)

    head = fleet.lead(fleet.host("attic", telegram.table))
    shed = fleet.enrol(fleet.host("shed", FAN, ALERT))
    head.kill()
    shed.write("heat", 90)
    shed.see("pending")
    fleet.broker.stop()
    fleet.broker.start()
    head.start()
    asked = showing("Guardian shed: approval needed: hot")
    assert list(asked.buttons) == ["Approve", "Deny", "Silence"] and asked.rang and "90" in asked.text
    shed.kill()
    telegram.tap(asked.buttons["Approve"])
    shed.start()
    fixed = showing("Guardian shed: fixed: hot", "Undo")
    assert shed.see("approved")["by"] == "@owner (1001), through Telegram, from attic"
    telegram.tap(fixed.buttons["Undo"])
    showing("taken back")
    assert shed.ran == ["on", "off"]
    assert (
        len([each for each in telegram.screen() if "Guardian shed" in each.text and "hot" in each.text]) == 1
    )

    shed.write("heat", 1)
    alert = showing("Guardian shed: incident: cold", "Silence")
    telegram.tap(alert.buttons["Silence"])
    assert alert.rang and shed.see("silenced")["name"] == "cold"


def test_a_members_news_goes_under_its_own_name_and_orders_no_other_host(fleet, telegram, phone, device):
    head, van = (
        fleet.lead(fleet.host("attic", telegram.table, notify=f'urls = ["{phone.url}"]')),
        fleet.host("van"),
    )
    van.cli("fleet", "join", fleet.code)
    message = Message("Guardian attic: approval needed: pump", "restart it", "warning")
    notice = Notice("attic/c1", message, (Offer("approve", "attic", "c1", sight="5ee"),))
    for _ in range(2):
        send_call(
            device,
            keys_of(van),
            head,
            News(id="1", severity="warning", notices=(notice,), is_for_phones=False),
        )
    asked = head.wait(lambda: shown_on(telegram, "Guardian van: approval needed: pump", "Approve"))
    head.wait(lambda: "guardian fleet approve van c1@5ee" in phone.text)
    head.cli("fleet", "revoke", "van")
    telegram.tap(asked.buttons["Approve"])
    assert "van is not enrolled" in head.see("tapped")["text"] and len(telegram.screen()) == 1
    send_call(
        device, keys_of(van), head, News(id="2", severity="warning", notices=(notice,), is_for_phones=False)
    )
    assert "not enrolled" in head.see("order_refused")["text"] and len(head.events("relayed")) == 1


def test_a_member_with_urls_sends_only_its_approvals_and_many_come_as_a_list(fleet, telegram, phone):
    many = "".join(
        f'[action.a{n}]\ntype = "command"\nargv = ["echo", "{n}"]\n'
        f'[rule.r{n}]\nwatch = "heat.value"\nabove = 80\nactions = ["a{n}"]\nfix = {{ action = "a{n}" }}\n'
        for n in range(4)
    )
    head = fleet.lead(fleet.host("attic", telegram.table))
    shed = fleet.enrol(fleet.host("shed", FAN, many, ALERT, notify=f'urls = ["{phone.url}"]'))
    shed.write("heat", 1)
    shed.wait(lambda: "incident: cold" in phone.text)
    shed.write("heat", 90)
    listed = head.wait(lambda: shown_on(telegram, "Guardian shed: approval needed", "Review 5 approvals"))
    telegram.tap(listed.buttons["Review 5 approvals"])
    head.wait(lambda: sum("Deny" in each.buttons for each in telegram.screen()) == 5)
    telegram.tap(shown_on(telegram, "approval needed: r2", "Deny").buttons["Deny"])
    assert shed.see("denied")["rule"] == "r2" and head.wait(lambda: shown_on(telegram, "shed: denied: r2"))
    assert not shown_on(telegram, "cold")


def test_news_from_several_members_is_one_message(fleet, telegram, device):
    head = fleet.lead(fleet.host("attic", telegram.table))
    head.config.write_text(head.config.read_text().replace('group = "200ms"', 'group = "100s"'))
    members = [fleet.host(name) for name in ("shed", "van")]
    for each in members:
        each.cli("fleet", "join", fleet.code)
    head.stop()
    head.simulate()
    for each in members:
        message = Message(f"Guardian {each.name}: incident: dns", "it fails", "warning")
        notices = (Notice("", message, (Offer("silence", each.name, "i1"),)),)
        send_call(
            device,
            keys_of(each),
            head,
            News(id="1", severity="warning", notices=notices, is_for_phones=False),
        )
    head.see("relayed", 2)
    head.advance(110)  # too short for the members, whose clocks stay behind, to count as silent
    told = head.wait(lambda: shown_on(telegram, "news from other hosts: shed, van"))
    print(told.text)
    assert (
        list(told.buttons) == ["Silence shed", "Silence van"] and "van: incident: dns\nit fails" in told.text
    )

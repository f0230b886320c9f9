"""Lines on a serial port, and summaries through a LoRaWAN modem, on pseudo-terminals."""

import base64
import csv
from contextlib import closing
from pathlib import Path

import pytest

from bittern.actions.lorawan import airtime_s
from rigs import calls_at, wait_for
from scenes import HIGH_HZ, LOW_HZ, tone_model
from servers import Device, Rak3172

STATION = """
audio: {sample_rate_hz: 16000}
classifiers: {tones: {model: tones.tflite, overlap: 0}}
triggers: [do: [send: out]]
"""
SERIAL = STATION + "links: {out: {type: serial, port: tty}}"


def radio(options="spreading_factor: 7, duty_cycle: 100%"):
    return f"{STATION}links: {{out: {{type: lorawan, port: tty, {options} }} }}"


def outcomes(field):
    return dict(field.query("SELECT outcome, count(*) FROM actions GROUP BY 1"))


def test_each_firing_is_one_line_whatever_its_label(field):
    field.model = tone_model(['a,"b"\r\nc', "high"])
    with closing(Device("tty")) as device:
        field.run(SERIAL, 6, calls_at(2.1, 4.1, hz=LOW_HZ))
        wait_for(lambda: len(device.lines) == 2)
    events = [row.event for row in field.detections()]
    assert [row[:6] for row in csv.reader(device.lines)] == [
        ["detection", f"2027-06-01T12:00:0{second}.000Z", event, "1", "tones", 'a,"b"  c']
        for second, event in zip([2, 4], events, strict=True)
    ]


def test_a_missing_port_is_reported_and_old_lines_are_not_sent_when_it_returns(field):
    devices = []
    field.at(1, lambda: field.await_problem("tty cannot be used (no such file"))
    field.at(30, lambda: wait_for(lambda: not field.actions.unsent))
    field.at(31, lambda: devices.append(Device("tty")))
    field.run(SERIAL, 40, calls_at(3.1, 5.1, 7.1, 35.1, hz=LOW_HZ))
    with closing(devices[0]) as device:
        (line,) = wait_for(lambda: device.lines)
    assert "12:00:35" in line
    assert outcomes(field) == {"failed": 3, "sent": 1}
    assert "The link 'out' is down" in field.notices()


@pytest.mark.parametrize(
    ("payload_bytes", "factor", "milliseconds"),
    [(11, 7, 61.7), (11, 10, 370.7), (11, 12, 1482.8), (51, 12, 2793.5)],
)
def test_airtime_is_what_semtechs_formula_gives(payload_bytes, factor, milliseconds):
    assert airtime_s(payload_bytes, factor) * 1000 == pytest.approx(milliseconds, abs=0.1)


def test_waiting_calls_become_one_summary_a_label_that_decodes(field, bittern):
    low, high = calls_at(2.1, 4.1, 6.1, hz=LOW_HZ), calls_at(70.1, hz=HIGH_HZ)
    field.run(radio(), 75, lambda at_s: (low if at_s < 60 else high)(at_s))
    modem = Rak3172(joined=False)
    with closing(Device("tty", modem)) as device:
        field.at(78, lambda: wait_for(lambda: len(modem.payloads) == 2))
        field.run(radio("spreading_factor: 7, duty_cycle: 20%, acknowledged: yes"), 5)
    assert device.lines.count("AT+JOIN=1:0:10:1") == 1
    assert [len(payload) for payload in modem.payloads] == [22, 22]
    assert outcomes(field) == {"sent": 4}

    Path("site.yaml").write_text(radio())
    in_base64 = base64.b64encode(bytes.fromhex(modem.payloads[1])).decode()
    first, second = bittern.table("decode", "-c", "site.yaml", modem.payloads[0], in_base64)
    told = [(row["time_utc"], row["label"], row["count"], row["score"]) for row in (first, second)]
    assert told == [
        ("2027-06-01T12:00Z", "low", "3", "1.0"),
        ("2027-06-01T12:01Z", "high", "1", "1.0"),
    ]
    assert field.detections()[-1].event.startswith(second["event"])


def test_the_layout_of_a_summary_is_as_documented(bittern):
    Path("site.yaml").write_text(radio())
    fields = ["01", "1", "0", f"{1441:023b}", f"{0xBEEF:016b}", f"{2:014b}", f"{87:07b}"]
    fields += [f"{300:09b}", f"{126:08b}", f"{29:07b}"]
    (row,) = bittern.table("decode", "-c", "site.yaml", f"{int(''.join(fields), 2):022x}")
    expected = "2026-01-02T00:01Z,trusted,300,tones,high,0.87,beef,yes,12.6,29"
    assert ",".join(row.values()) == expected
    assert "not a Bittern summary" in bittern.refusal("decode", "00" * 11)
    assert "hex or base64" in bittern.refusal("decode", "what")


def test_the_duty_cycle_holds_across_a_restart(field):
    modem = Rak3172()
    with closing(Device("tty", modem)):
        field.at(4, lambda: wait_for(lambda: modem.payloads))
        field.run(radio("duty_cycle: 1%"), 10, calls_at(2.1, 6.1, hz=LOW_HZ))
        field.run(radio("duty_cycle: 1%"), 10)
    assert len(modem.payloads) == 1
    assert outcomes(field) == {"sent": 1, "waiting": 1}


@pytest.mark.parametrize(
    "reply", ["OK\r\n", "AT_BUSY_ERROR\r\n", "OK\r\n+EVT:SEND_CONFIRMED_FAILED(4)\r\n"]
)
def test_only_the_modems_word_that_it_was_sent_counts(field, monkeypatch, reply):
    monkeypatch.setattr("bittern.actions.lorawan.RADIO_S", 0.3)
    modem = Rak3172()
    with closing(Device("tty", lambda line: reply if "SEND" in line else modem(line))):
        field.at(4, lambda: field.await_problem("the modem"))
        field.run(radio("duty_cycle: 1%"), 6, calls_at(2.1, hz=LOW_HZ))
    assert outcomes(field) == {"waiting": 1}

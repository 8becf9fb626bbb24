"""When traces are sent, and what a station without the extra does."""

import pytest

from gridstation.daemon.tracing.sender import is_wanted

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"}


@pytest.mark.parametrize(
    ("env", "wanted"),
    [
        ({"OTEL_SERVICE_NAME": "grid"}, False),
        (ENDPOINT, True),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:9/v1/traces"}, True),
        ({"OTEL_TRACES_EXPORTER": "console, otlp"}, True),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, False),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, False),
    ],
)
def test_the_standard_variables_turn_tracing_on_and_off(env, wanted):
    assert is_wanted(env) == wanted


@pytest.mark.long
def test_the_sdk_is_imported_only_when_asked_for_and_its_absence_or_a_wrong_protocol_stops_nothing(site):
    (stand_in := site.root / "without/opentelemetry").mkdir(parents=True)
    (stand_in / "__init__.py").write_text(f"open({str(site.root / 'imported')!r}, 'w')\nraise ImportError")
    site.env["PYTHONPATH"] = str(stand_in.parent)
    site.drain()
    assert "http/protobuf" in site.drain(env=ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}).err
    assert not (site.root / "imported").exists()
    bead = site.bead()
    assert "pip install '.[otel]'" in site.drain(env=ENDPOINT).err and site.state(bead) == "landed"

"""Robonix's layouts, written out by hand, against what the server describes and what it sends."""

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tests.grpc_face.face import job

# Fields are numbered from 1. A field is a string unless it says otherwise, and * is repeated.
LAYOUTS = {
    "pilot.Plan": "plan_id session_id round:uint32 nodes:*RtdlNode root_index:uint32",
    "pilot.RtdlNode": "node_kind:uint32 children:*uint32 call:CapabilityCall op_id description",
    "pilot.CapabilityCall": "call_id provider_id contract_id args_json",
    "pilot.CapabilityCallResult": "call_id provider_id contract_id success:bool output error",
    "pilot.RtdlNodeState": "plan_id node_index:uint32 node_kind:uint32 state:uint32 operator_detail "
    "leaf_result:CapabilityCallResult op_id description",
    "executor.RtdlEvent": "event_kind:uint32 plan_started:RtdlPlanStarted node_state:RtdlNodeState "
    "plan_complete:RtdlPlanComplete",
    "executor.RtdlPlanStarted": "plan_id",
    "executor.RtdlPlanComplete": "plan_id any_failed:bool",
    "executor.ControlPlan_Request": "action plan_id op_id when wait_ms:uint64",
    "executor.ControlPlan_Response": "success:bool completed:bool message error",
    "executor.CancelAll_Request": "",
    "executor.CancelAll_Response": "success:bool",
    "executor.ListActivePlans_Request": "",
    "executor.ListActivePlans_Response": "success:bool plans_json error",
    "module_health.GetModuleHealth_Request": "",
    "module_health.GetModuleHealth_Response": "report:ModuleHealthReport",
    "module_health.ModuleHealthReport": "schema_version:uint32 module:ModuleHealth",
    "module_health.ModuleHealth": "module_key module_id provider_id health:uint32 state reason_code detail source "
    "received_ts_ns:uint64 ttl_ms:uint32",
}
CONTRACTS = {
    "Execute": "Execute(Plan) stream RtdlEvent",
    "ControlPlan": "ControlPlan(ControlPlan_Request) ControlPlan_Response",
    "CancelAllPlans": "CancelAll(CancelAll_Request) CancelAll_Response",
    "ListActivePlans": "ListActivePlans(ListActivePlans_Request) ListActivePlans_Response",
    "GetHealth": "GetModuleHealth(GetModuleHealth_Request) GetModuleHealth_Response",
}
PREFIX = "robonix.contracts.RobonixSystemExecutor"


def encoded(*fields):
    """A message from (number, value) pairs, with no help from protobuf."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(field(*pair) for pair in fields)


def spelled(field):
    if field.type == FieldDescriptor.TYPE_STRING and not field.is_repeated:
        return field.name
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    return f"{field.name}:{'*' * field.is_repeated}{field.message_type.name if field.message_type else scalar}"


def test_reflection_describes_the_five_contracts_as_robonix_has_them(face):
    database = ProtoReflectionDescriptorDatabase(face.channel)
    standard = {"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"}
    assert set(database.get_services()) == {PREFIX + name for name in CONTRACTS} | standard
    pool = DescriptorPool(database)
    for name, signature in CONTRACTS.items():
        (method,) = pool.FindServiceByName(PREFIX + name).methods
        answer = "stream " * method.server_streaming + method.output_type.name
        assert f"{method.name}({'stream ' * method.client_streaming}{method.input_type.name}) {answer}" == signature
    for name, layout in LAYOUTS.items():
        message = pool.FindMessageTypeByName(f"robonix.{name}")
        assert {field.number: spelled(field) for field in message.fields} == dict(enumerate(layout.split(), 1))
        assert not message.oneofs


@pytest.mark.parametrize("children", [0, b"\0"], ids=["unpacked", "packed"])
def test_execute_byte_for_byte(face, children):
    ids = (1, "7:0"), (2, "s"), (3, "robonix/x/act")
    step = encoded((1, 2), (3, encoded(*ids, (4, '{"n":1}'))), (4, "12"), (5, "move"))
    # Field 9 is one that later versions of Robonix add.
    root = encoded((1, 1), (2, children), (4, "11"), (5, "all"), (9, 3))
    events = face.send("Execute/Execute", encoded((1, "7"), (2, "chat"), (3, 2), (4, step), (4, root), (5, 1)))
    leaf = encoded(*ids, (4, True), (5, '{"n": 1}'))
    detail = "RTDL parallel op_id=11 succeeded: all"
    assert list(events) == [
        encoded((2, encoded((1, "7")))),
        encoded((1, 1), (3, encoded((1, "7"), (3, 2), (4, 2), (6, leaf), (7, "12"), (8, "move")))),
        encoded((1, 1), (3, encoded((1, "7"), (2, 1), (3, 1), (4, 2), (5, detail), (7, "11"), (8, "all")))),
        encoded((1, 2), (4, encoded((1, "7")))),
    ]


def test_the_other_four_contracts_byte_for_byte(face):
    module = encoded((2, "executor"), (3, "executor"), (5, "active"), (6, "OK"), (7, "executor serving"), (10, 5000))
    assert face.send("GetHealth/GetModuleHealth", b"") == encoded((1, encoded((1, 1), (2, module))))
    assert face.send("ListActivePlans/ListActivePlans", b"") == encoded((1, True), (2, '{"count":0,"plans":[]}'))
    assert face.send("CancelAllPlans/CancelAll", b"") == encoded((1, True))
    stream = face.start(job("a"), "7")
    face.wait_for_jobs()
    answer = face.send("ControlPlan/ControlPlan", encoded((1, "cancel"), (2, "7"), (5, 2**64 - 1)))
    assert answer == encoded(
        (1, True), (2, True), (3, "plan 7: cancelled=true, completed=true, async_cancel_attempts=1")
    )
    assert list(stream)[-1].SerializeToString() == encoded((1, 2), (4, encoded((1, "7"), (2, True))))


@pytest.mark.parametrize("data", [b"\xff\xff", b"\x0a\x05ab", encoded((1, b"\xff"))], ids=["junk", "cut", "not UTF-8"])
@pytest.mark.parametrize("method", ["Execute/Execute", "ControlPlan/ControlPlan"])
def test_malformed_bytes_are_refused_and_the_server_goes_on(face, method, data):
    with pytest.raises(grpc.RpcError) as raised:
        list(face.send(method, data))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert face.active()["count"] == 0

from planrun._faces.robonix.stubs import pilot_pb2 as _pilot_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RtdlEvent(_message.Message):
    __slots__ = ("event_kind", "plan_started", "node_state", "plan_complete")
    EVENT_KIND_FIELD_NUMBER: _ClassVar[int]
    PLAN_STARTED_FIELD_NUMBER: _ClassVar[int]
    NODE_STATE_FIELD_NUMBER: _ClassVar[int]
    PLAN_COMPLETE_FIELD_NUMBER: _ClassVar[int]
    event_kind: int
    plan_started: RtdlPlanStarted
    node_state: _pilot_pb2.RtdlNodeState
    plan_complete: RtdlPlanComplete
    def __init__(self, event_kind: _Optional[int] = ..., plan_started: _Optional[_Union[RtdlPlanStarted, _Mapping]] = ..., node_state: _Optional[_Union[_pilot_pb2.RtdlNodeState, _Mapping]] = ..., plan_complete: _Optional[_Union[RtdlPlanComplete, _Mapping]] = ...) -> None: ...

class RtdlPlanStarted(_message.Message):
    __slots__ = ("plan_id",)
    PLAN_ID_FIELD_NUMBER: _ClassVar[int]
    plan_id: str
    def __init__(self, plan_id: _Optional[str] = ...) -> None: ...

class RtdlPlanComplete(_message.Message):
    __slots__ = ("plan_id", "any_failed")
    PLAN_ID_FIELD_NUMBER: _ClassVar[int]
    ANY_FAILED_FIELD_NUMBER: _ClassVar[int]
    plan_id: str
    any_failed: bool
    def __init__(self, plan_id: _Optional[str] = ..., any_failed: _Optional[bool] = ...) -> None: ...

class ControlPlan_Request(_message.Message):
    __slots__ = ("action", "plan_id", "op_id", "when", "wait_ms")
    ACTION_FIELD_NUMBER: _ClassVar[int]
    PLAN_ID_FIELD_NUMBER: _ClassVar[int]
    OP_ID_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    WAIT_MS_FIELD_NUMBER: _ClassVar[int]
    action: str
    plan_id: str
    op_id: str
    when: str
    wait_ms: int
    def __init__(self, action: _Optional[str] = ..., plan_id: _Optional[str] = ..., op_id: _Optional[str] = ..., when: _Optional[str] = ..., wait_ms: _Optional[int] = ...) -> None: ...

class ControlPlan_Response(_message.Message):
    __slots__ = ("success", "completed", "message", "error")
    SUCCESS_FIELD_NUMBER: _ClassVar[int]
    COMPLETED_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    success: bool
    completed: bool
    message: str
    error: str
    def __init__(self, success: _Optional[bool] = ..., completed: _Optional[bool] = ..., message: _Optional[str] = ..., error: _Optional[str] = ...) -> None: ...

class CancelAll_Request(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CancelAll_Response(_message.Message):
    __slots__ = ("success",)
    SUCCESS_FIELD_NUMBER: _ClassVar[int]
    success: bool
    def __init__(self, success: _Optional[bool] = ...) -> None: ...

class ListActivePlans_Request(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListActivePlans_Response(_message.Message):
    __slots__ = ("success", "plans_json", "error")
    SUCCESS_FIELD_NUMBER: _ClassVar[int]
    PLANS_JSON_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    success: bool
    plans_json: str
    error: str
    def __init__(self, success: _Optional[bool] = ..., plans_json: _Optional[str] = ..., error: _Optional[str] = ...) -> None: ...

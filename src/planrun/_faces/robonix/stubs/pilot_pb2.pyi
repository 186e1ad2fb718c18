from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Plan(_message.Message):
    __slots__ = ("plan_id", "session_id", "round", "nodes", "root_index")
    PLAN_ID_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    ROOT_INDEX_FIELD_NUMBER: _ClassVar[int]
    plan_id: str
    session_id: str
    round: int
    nodes: _containers.RepeatedCompositeFieldContainer[RtdlNode]
    root_index: int
    def __init__(self, plan_id: _Optional[str] = ..., session_id: _Optional[str] = ..., round: _Optional[int] = ..., nodes: _Optional[_Iterable[_Union[RtdlNode, _Mapping]]] = ..., root_index: _Optional[int] = ...) -> None: ...

class RtdlNode(_message.Message):
    __slots__ = ("node_kind", "children", "call", "op_id", "description")
    NODE_KIND_FIELD_NUMBER: _ClassVar[int]
    CHILDREN_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    OP_ID_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    node_kind: int
    children: _containers.RepeatedScalarFieldContainer[int]
    call: CapabilityCall
    op_id: str
    description: str
    def __init__(self, node_kind: _Optional[int] = ..., children: _Optional[_Iterable[int]] = ..., call: _Optional[_Union[CapabilityCall, _Mapping]] = ..., op_id: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...

class CapabilityCall(_message.Message):
    __slots__ = ("call_id", "provider_id", "contract_id", "args_json")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_ID_FIELD_NUMBER: _ClassVar[int]
    CONTRACT_ID_FIELD_NUMBER: _ClassVar[int]
    ARGS_JSON_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    provider_id: str
    contract_id: str
    args_json: str
    def __init__(self, call_id: _Optional[str] = ..., provider_id: _Optional[str] = ..., contract_id: _Optional[str] = ..., args_json: _Optional[str] = ...) -> None: ...

class CapabilityCallResult(_message.Message):
    __slots__ = ("call_id", "provider_id", "contract_id", "success", "output", "error")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_ID_FIELD_NUMBER: _ClassVar[int]
    CONTRACT_ID_FIELD_NUMBER: _ClassVar[int]
    SUCCESS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    provider_id: str
    contract_id: str
    success: bool
    output: str
    error: str
    def __init__(self, call_id: _Optional[str] = ..., provider_id: _Optional[str] = ..., contract_id: _Optional[str] = ..., success: _Optional[bool] = ..., output: _Optional[str] = ..., error: _Optional[str] = ...) -> None: ...

class RtdlNodeState(_message.Message):
    __slots__ = ("plan_id", "node_index", "node_kind", "state", "operator_detail", "leaf_result", "op_id", "description")
    PLAN_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_INDEX_FIELD_NUMBER: _ClassVar[int]
    NODE_KIND_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_DETAIL_FIELD_NUMBER: _ClassVar[int]
    LEAF_RESULT_FIELD_NUMBER: _ClassVar[int]
    OP_ID_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    plan_id: str
    node_index: int
    node_kind: int
    state: int
    operator_detail: str
    leaf_result: CapabilityCallResult
    op_id: str
    description: str
    def __init__(self, plan_id: _Optional[str] = ..., node_index: _Optional[int] = ..., node_kind: _Optional[int] = ..., state: _Optional[int] = ..., operator_detail: _Optional[str] = ..., leaf_result: _Optional[_Union[CapabilityCallResult, _Mapping]] = ..., op_id: _Optional[str] = ..., description: _Optional[str] = ...) -> None: ...

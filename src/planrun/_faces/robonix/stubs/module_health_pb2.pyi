from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetModuleHealth_Request(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetModuleHealth_Response(_message.Message):
    __slots__ = ("report",)
    REPORT_FIELD_NUMBER: _ClassVar[int]
    report: ModuleHealthReport
    def __init__(self, report: _Optional[_Union[ModuleHealthReport, _Mapping]] = ...) -> None: ...

class ModuleHealthReport(_message.Message):
    __slots__ = ("schema_version", "module")
    SCHEMA_VERSION_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    schema_version: int
    module: ModuleHealth
    def __init__(self, schema_version: _Optional[int] = ..., module: _Optional[_Union[ModuleHealth, _Mapping]] = ...) -> None: ...

class ModuleHealth(_message.Message):
    __slots__ = ("module_key", "module_id", "provider_id", "health", "state", "reason_code", "detail", "source", "received_ts_ns", "ttl_ms")
    MODULE_KEY_FIELD_NUMBER: _ClassVar[int]
    MODULE_ID_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_ID_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_TS_NS_FIELD_NUMBER: _ClassVar[int]
    TTL_MS_FIELD_NUMBER: _ClassVar[int]
    module_key: str
    module_id: str
    provider_id: str
    health: int
    state: str
    reason_code: str
    detail: str
    source: str
    received_ts_ns: int
    ttl_ms: int
    def __init__(self, module_key: _Optional[str] = ..., module_id: _Optional[str] = ..., provider_id: _Optional[str] = ..., health: _Optional[int] = ..., state: _Optional[str] = ..., reason_code: _Optional[str] = ..., detail: _Optional[str] = ..., source: _Optional[str] = ..., received_ts_ns: _Optional[int] = ..., ttl_ms: _Optional[int] = ...) -> None: ...

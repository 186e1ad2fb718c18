import pytest

from planrun._tools.arguments import Signature

POINT = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
SCHEMA = {
    "type": "object",
    "$defs": {"point": POINT},
    "properties": {
        "name": {"type": "string"},
        "mode": {"anyOf": [{"enum": ["fast", "slow"]}, {"type": "null"}]},
        "at": {"anyOf": [{"$ref": "#/$defs/point"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 2},
        "either": {"type": ["string", "object"]},
    },
}


def faults(schema, args, computed=()):
    return [(f.path, f"{f.message} {f.hint}") for f in Signature("a.b", schema).read(args, computed)[1]]


@pytest.mark.parametrize(
    ("args", "path", "said"),
    [
        ({"nmae": "a"}, ("nmae",), "Did you mean 'name'?"),
        ({"name": 1}, ("name",), "Put it in quotes"),
        ({"mode": "fsat"}, ("mode",), "Did you mean 'fast'?"),
        ({"at": 1}, ("at",), "wants object or null here, not a number"),
        ({"at": {"x": "1"}}, ("at", "x"), "Leave out the quotes"),
        ({"at": '{"x": 1'}, ("at",), "not text"),
        ({"tags": "[1]"}, ("tags", 0), "wants string"),
    ],
)
def test_a_wrong_argument_has_its_place_and_fix(args, path, said):
    ((found, text),) = faults(SCHEMA, args)
    assert found == path
    assert said in text


def test_a_json_string_is_parsed_only_where_text_is_refused():
    args = {"name": "[1]", "either": "{}", "at": '{"x": 1}', "tags": '["a"]'}
    assert Signature("a.b", SCHEMA).read(args) == ({**args, "at": {"x": 1}, "tags": ["a"]}, [])


@pytest.mark.parametrize(
    ("schema", "allowed"),
    [
        (POINT, False),
        ({"allOf": [POINT]}, False),
        ({"$ref": "#/$defs/p", "$defs": {"p": POINT}}, False),
        ({"properties": {"x": {"$ref": "#/nowhere"}}}, False),
        ({"type": "object"}, True),
        ({"type": "object", "properties": {}}, True),
        ({**POINT, "additionalProperties": True}, True),
        ({**POINT, "additionalProperties": {"type": "integer"}}, True),
        ({**POINT, "patternProperties": {"^ex": {}}}, True),
        ({"anyOf": [POINT, {"properties": {"extra": {}}}]}, True),
    ],
)
def test_an_unlisted_name_needs_the_schemas_leave(schema, allowed):
    assert [path for path, _ in faults(schema, {"x": 1, "extra": 1})] == ([] if allowed else [("extra",)])


@pytest.mark.parametrize(
    ("args", "computed", "wrong"),
    [
        ({"name": None}, ("name",), []),
        ({"at": {"x": None}}, ("at", "x"), []),
        ({"nmae": None}, ("nmae",), [("nmae",)]),
        ({"tags": [None, 1]}, ("tags", 0), [("tags", 1)]),
        ({"tags": [None, "a", "b"]}, ("tags", 0), [("tags",)]),
        ({"name": [None]}, ("name", 0), [("name",)]),
    ],
)
def test_what_is_known_around_a_computed_value_is_checked(args, computed, wrong):
    assert [path for path, _ in faults(SCHEMA, args, [computed])] == wrong

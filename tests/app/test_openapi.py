import pytest

from tests.support.databases import on_sqlite


@pytest.fixture
def document(api):
    return api.get("/openapi.json")


@on_sqlite
def test_every_route_parameter_and_field_is_described(document):
    operations = [operation for methods in document["paths"].values() for operation in methods.values()]
    parts = {operation["operationId"]: operation for operation in operations}
    parts |= {f"{o['operationId']}.{p['name']}": p for o in operations for p in o.get("parameters", [])}
    for name, schema in document["components"]["schemas"].items():
        parts |= {f"{name}.{field}": part for field, part in schema.get("properties", {}).items()}
    assert {"Training.momentum", "Privatization.guarantee", "Problem.code"} <= parts.keys()
    assert [name for name, part in parts.items() if not part.get("description")] == []


@on_sqlite
def test_bounds_are_in_json_schemas_own_words(document):
    count = document["components"]["schemas"]["Replicas"]["properties"]["count"]
    assert (count["type"], count["minimum"], count["maximum"]) == ("integer", 2, 4096)

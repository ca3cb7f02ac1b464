"""The examples of the OpenAPI document, sent as a new user of Swagger UI would send them."""

from collections import defaultdict

from tests.support.databases import on_sqlite

SUCCESS = (200, 202)


def operations_as_shown(document):
    """Swagger UI groups them by tag, in the order in which the tags first come."""
    by_tag = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            by_tag[operation["tags"][0]].append((method, path, operation))
    return [each for group in by_tag.values() for each in group]


def examples_of(operation):
    """A JSON body must have examples, or Swagger UI makes one up."""
    body = operation.get("requestBody", {}).get("content", {}).get("application/json")
    return {name: example["value"] for name, example in body["examples"].items()} if body else {"digits": None}


def prefilled(operation):
    in_path = [each for each in operation.get("parameters", []) if each["in"] == "path" and "examples" in each]
    return {each["name"]: next(iter(each["examples"].values()))["value"] for each in in_path}


@on_sqlite
def test_every_example_runs_in_the_order_shown_and_harms_nothing(api, work_here):
    made, answers = defaultdict(dict), {}
    for method, path, operation in operations_as_shown(api.get("/openapi.json")):
        name, collection = operation["operationId"], path.split("/")[2:3]
        if method in ("get", "delete") or name.startswith(("cancel", "retry", "upload")):
            continue
        for example, body in examples_of(operation).items():
            ids = made[collection[0]]  # what the example of the same name made, or else the first one
            url = path.format(**prefilled(operation), id=ids.get(example, next(iter(ids.values()), None)))
            answer = api.http.request(method, url, json=body)
            assert answer.status_code in SUCCESS, (name, example, answer.text)
            work_here()
            if location := answer.headers.get("location"):
                answers[name, example] = shown = api.get(location)
                assert shown["status"] == "succeeded", (name, example, shown["error"])
                made[location.split("/")[2]].setdefault(example, shown["id"])
            if name == "submit_experiment":
                assert body["data"]["dataset"] == "digits"  # any other would be downloaded
                api.http.patch(location, json={"tags": ["mine"]})

    assert answers["submit_dp_baseline", "digits"]["ours"]
    for (name, example), shown in answers.items():
        if name == "submit_sweep":
            assert len(api.get(f"/v1/sweeps/{shown['id']}/ranking")["items"]) == shown["count"]
        if name == "submit_experiment":
            now = api.get(f"/v1/experiments/{shown['id']}")
            assert (now["name"], now["tags"]) == (shown["name"], ["mine"]), example
            if now["spec"]["replicas"]["sampling"]["kind"] == "removal" or now["spec"]["data"]["public_size"]:
                continue  # these show what can be measured, and cannot be released beside the others
            for privatization in api.get(f"/v1/experiments/{shown['id']}/privatizations")["items"]:
                api.post(f"/v1/privatizations/{privatization['id']}/releases")  # no cap or audit is in the way
    assert len(answers) == 14


@on_sqlite
def test_no_example_of_an_edit_erases_what_was_written(api):
    path, written = api.submit({"data": {"dataset": "digits"}}), {"name": "mine", "tags": ["a"], "notes": "Keep this."}
    api.http.patch(path, json=written)
    examples = examples_of(api.get("/openapi.json")["paths"]["/v1/experiments/{id}"]["patch"])
    assert [api.http.patch(path, json=body).status_code for body in examples.values()] == [200, 409]
    assert api.get(path).items() >= written.items()
